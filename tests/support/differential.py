"""Random edits to random graphs, on a host with Encore and on one without.

The second host is restarted before each prompt. Every value that the first restores must equal
what the second computes for that node. In the first prompt after its own restart, so must every
value that the first host computes, since a skipped node must leave the others as they would be.
"""

import random
from collections import Counter

import numpy as np

from . import diffusion, hiding
from .comfy import node
from .forked import ForkedServer

MODES = (["--cache-classic"], ["--cache-lru", "12"], [], ["--cache-ram", "0.1"])
SPLICED = ("Wild", "Hide")
FILES = ("checkpoints/model.safetensors", "loras/style.safetensors", "embeddings/word.safetensors")
TEXTS = ("a cat", "a dog", "a cat embedding:word", "embedding:late dog")
KINDS = ("IMAGE", "LATENT", "CONDITIONING", "MODEL")
WEIGHTS = {
    "edit": 16, "rewire": 5, "splice": 6, "hide": 10, "unsplice": 9, "go_back": 20, "new_graph": 2,
    "replace_file": 5, "replace_image": 2, "change_weather": 8, "evict": 7, "cancel": 2, "fail": 2,
    "restart": 6, "replace_between_runs": 6, "change_flag": 0.3, "update_pack": 1,
}  # fmt: skip


class Differential:
    def __init__(self, folder, seed, checkpoint=None, ways=hiding.WAYS, weights=WEIGHTS):
        self.rng, self.checkpoint = random.Random(seed), checkpoint
        self.ways, self.weights = ways, weights
        # The host runs its outputs in the order of a set, which follows the seed of the hashes.
        environ = {"PROBE_TRACE": "1", "PYTHONHASHSEED": "0"}
        self.host = ForkedServer(folder / "host", environ=environ)
        (folder / "fresh").mkdir()
        for shared in ("models", "input"):
            (folder / "fresh" / shared).symlink_to(self.host.base / shared)
        self.fresh = ForkedServer(folder / "fresh", "--cache-classic", encore=None, environ=environ)
        self.toys = [server.add_pack("toys") for server in (self.host, self.fresh)]
        for server in (self.host, self.fresh):
            server.add_pack("wild"), hiding.add_hiders(server, ways)
        self.flags, self.history, self.counts, self.wrong = [], [], Counter(), []
        for name in FILES:
            diffusion.write_file(self.host.base / "models" / name, 0, checkpoint)
        self.replace_image(), self.change_weather(), self.change_start(), self.new_graph()
        self.mode, self.is_new = [], True

    def switch_off(self, file, right, broken):
        source = self.host.pack / "host" / file
        text = source.read_text("utf-8")
        assert right in text, f"{file} no longer says {right}"
        source.write_text(text.replace(right, broken), "utf-8")

    def run(self, steps, until_wrong=False):
        with self.host, self.fresh:
            for step in range(steps):
                (action,) = self.rng.choices(list(self.weights), list(self.weights.values()))
                self.counts[action] += 1
                getattr(self, action)()
                self.compare(step, action)
                if until_wrong and self.wrong:
                    break
        return self

    def prompt(self):
        return diffusion.real(self.graph, steps=1) if self.checkpoint else self.graph

    def compare(self, step, action):
        self.history.append(
            {id: {**n, "inputs": dict(n["inputs"])} for id, n in self.graph.items()}
        )
        self.host.run(self.prompt())
        assert "Encore: its patch" not in self.host.log, self.host.log[-3000:]
        stored = sum(n["state"] in ("stored", "invalidated") for n in self.host.reasons().values())
        seen = self.host.json("/probe/trace")
        values = seen["restored"]
        self.counts.update(restored=len(values), stored=stored, prompts_with_a_hit=bool(values))
        classes = (n["class_type"].split() for n in self.graph.values())
        if self.is_new and not any(word in hiding.RANDOM for name in classes for word in name):
            values = {id: it for id, it in seen["computed"].items() if id in self.graph} | values
        self.is_new = False
        if values:
            self.fresh.stop(kill=True)
            self.fresh.start().run(self.prompt())
            computed = self.fresh.json("/probe/trace")["computed"]
            self.wrong += [
                f"step {step}, {action}: #{id} {'restored' if id in seen['restored'] else 'ran'} "
                f"as {value}, not {computed.get(id)}, in {self.graph}"
                for id, value in values.items()
                if computed.get(id) != value
            ]

    def outputs(self, kind):
        """Links to the outputs of one type, in the order that the nodes were made."""
        return [
            link for link, found in self.types.items() if found == kind and link[0] in self.graph
        ]

    def add(self, made, *kinds):
        id = str(len(self.ids))
        self.ids.append(id)
        self.graph[id] = made
        self.types.update({(id, slot): kind for slot, kind in enumerate(kinds)})
        return [id, 0]

    def pick(self, kind):
        return list(self.rng.choice(self.outputs(kind)[-3:]))

    def new_graph(self):
        rng, add, pick = self.rng, self.add, self.pick
        self.graph, self.types, self.ids, self.history = {}, {}, [], []
        add(node("ToyCheckpoint", ckpt_name="model.safetensors"), "MODEL", "CLIP", "VAE")
        strengths = {"strength_model": 1.0, "strength_clip": 1.0}
        add(
            node(
                "ToyLora", model=["0", 0], clip=["0", 1], lora_name="style.safetensors", **strengths
            ),
            "MODEL",
            "CLIP",
        )
        add(node("LoadImage", image="in.png"), "IMAGE")
        add(node("EmptyLatentImage", width=32, height=32, batch_size=1), "LATENT")
        add(node("ToyVaeEncode", pixels=pick("IMAGE"), vae=pick("VAE")), "LATENT")
        for _ in range(3):
            text = rng.choice(TEXTS)
            if rng.random() < 0.3:
                text = add(node(rng.choice(["WildText", "PrimitiveString"]), text=text, value=text))
            add(node("ToyEncode", clip=pick("CLIP"), text=text), "CONDITIONING")
        for _ in range(rng.randint(1, 3)):
            seed = 1
            if rng.random() < 0.3:
                hidden = hiding.hider(self.host, rng.choice(self.ways), "INT")
                seed = add(rng.choice([node("WildNumber"), node("WildNumberAlways"), hidden]))
            made = diffusion.sampler(
                pick("MODEL"), pick("CONDITIONING"), pick("CONDITIONING"), pick("LATENT"), seed
            )
            if rng.random() < 0.4:
                if not self.outputs("GUIDER") or rng.random() < 0.3:
                    guiding = node("ToyGuider", model=pick("MODEL"), positive=pick("CONDITIONING"))
                    add(guiding, "GUIDER")
                made = node(
                    "ToyGuided", guider=pick("GUIDER"), latent_image=pick("LATENT"), seed=seed
                )
            latent = add(made, "LATENT")
            if rng.random() < 0.3:
                detailer = node("ToyDetailer", model=pick("MODEL"), latent_image=latent)
                latent = add(detailer, "LATENT", "MODEL")
            image = add(node("ToyDecode", samples=latent, vae=pick("VAE")), "IMAGE")
            if rng.random() < 0.4:
                switch = node(
                    "ComfySwitchNode",
                    switch=rng.random() < 0.5,
                    on_true=image,
                    on_false=pick("IMAGE"),
                )
                image = add(switch, "IMAGE")
            if rng.random() < 0.4:
                pair = add(node("ImageBatch", image1=image, image2=pick("IMAGE")))
                image = add(
                    node("ImageInvert", image=add(node("RebatchImages", images=pair, batch_size=1)))
                )
            add(node("ProbeShow", value=image))

    def links(self):
        return [
            (id, name)
            for id, n in self.graph.items()
            for name, value in n["inputs"].items()
            if isinstance(value, list) and self.types.get(tuple(value)) in KINDS
        ]

    def edit(self):
        choices = {
            "seed": (1, 2),
            "text": TEXTS,
            "strength_model": (1.0, 0.5),
            "switch": (True, False),
        }
        inputs, name = self.rng.choice(
            [
                (n["inputs"], name)
                for n in self.graph.values()
                for name, value in n["inputs"].items()
                if name in choices and not isinstance(value, list)
            ]
        )
        inputs[name] = self.rng.choice(choices[name])

    def rewire(self):
        id, name = self.rng.choice(self.links())
        inputs = self.graph[id]["inputs"]
        earlier = [
            link for link in self.outputs(self.types[tuple(inputs[name])]) if int(link[0]) < int(id)
        ]
        if not self.graph[id]["class_type"].startswith(SPLICED):
            plain = [
                link
                for link in earlier
                if not self.graph[link[0]]["class_type"].startswith(SPLICED)
            ]
            inputs[name] = list(self.rng.choice(plain))

    def splice(self):
        """Put a node that may change its input on a link, or beside it."""
        id, name = self.rng.choice(self.links())
        source = self.graph[id]["inputs"][name]
        kind = self.types[tuple(source)]
        way = self.rng.choice(["Pass", "Mutate", "Async", "Expand", "Look", "Spoil"])
        if way in ("Look", "Spoil"):
            self.add(node(f"Wild{way}", value=source))
        elif (way, kind) != ("Expand", "MODEL"):
            self.graph[id]["inputs"][name] = self.add(node(f"Wild{way}{kind}", value=source), kind)

    def hide(self):
        """Put a node with a hidden input on a link."""
        kind = self.rng.choice(["MODEL", "MODEL", "LATENT"])
        inputs, name = self.rng.choice(
            [
                (inputs, name)
                for inputs, name in ((self.graph[id]["inputs"], name) for id, name in self.links())
                if self.types[tuple(inputs[name])] == kind
            ]
        )
        given = {"value": inputs[name], **({"vae": ["0", 2]} if kind == "LATENT" else {})}
        inputs[name] = self.add(
            hiding.hider(self.host, self.rng.choice(self.ways), kind, **given), kind
        )

    def unsplice(self):
        for id, spliced in list(self.graph.items()):
            if spliced["class_type"].startswith(SPLICED) and "value" in spliced["inputs"]:
                del self.graph[id]
                for inputs in (n["inputs"] for n in self.graph.values()):
                    inputs.update(
                        {k: spliced["inputs"]["value"] for k, v in inputs.items() if v == [id, 0]}
                    )

    def go_back(self):
        if self.history:
            chosen = self.rng.choice(self.history[-6:])
            self.graph = {id: {**n, "inputs": dict(n["inputs"])} for id, n in chosen.items()}

    def replace_file(self):
        path = (
            self.host.base / "models" / self.rng.choice([*FILES, "embeddings/sub/late.safetensors"])
        )
        if path.stem == "late" and path.exists():
            path.unlink()
        else:
            diffusion.write_file(
                path, self.rng.randrange(2), self.checkpoint, self.rng.random() < 0.5
            )

    def replace_image(self):
        self.host.add_image("in.png", np.full((32, 32, 3), self.rng.choice([60, 180]), "u1"))

    def change_weather(self):
        hiding.set_weather(self.host, self.rng.randrange(3))

    def change_start(self):
        hiding.set_weather_at_start((self.host, self.fresh), self.rng.randrange(2))

    def evict(self):
        self.host.forget()

    def cancel(self):
        nodes_left = iter(range(self.rng.randrange(6)))  # drawn here, so timing moves no later draw

        def interrupt(kind, data):
            if kind == "executing" and next(nodes_left, None) is None:
                self.host.json("/interrupt", {})

        self.edit()
        self.host.run(self.prompt(), on_event=interrupt, expect=None)
        self.is_new = False
        self.host.json("/probe/trace")

    def fail(self):
        self.edit()
        failing = {**self.prompt(), "fail": node("WildFail", value=self.pick("LATENT"))}
        self.host.run(failing, expect="error")
        self.is_new = False
        self.host.json("/probe/trace")

    def restart(self, between=lambda: None):
        self.host.stop()
        between()
        if self.rng.random() < 0.1:  # other flags take a whole start
            self.mode = self.rng.choice(MODES)
        self.host.flags = [*self.mode, *self.flags]
        self.host.start()
        self.is_new = True

    def replace_between_runs(self):
        changes = self.replace_file, self.replace_image, self.change_weather, self.change_start
        self.restart(self.rng.choices(changes, (2, 1, 4, 2))[0])

    def change_flag(self):
        self.flags = [] if self.flags else ["--bf16-vae" if self.checkpoint else "--fp32-vae"]
        self.restart()
        self.fresh.flags = ["--cache-classic", *self.flags]

    def update_pack(self):
        for source in (pack / "__init__.py" for pack in self.toys):
            versions = ("VERSION = 1\n", "VERSION = 10\n")
            source.write_text(
                source.read_text().replace(
                    *versions[:: 1 if versions[0] in source.read_text() else -1]
                )
            )
        self.restart()
