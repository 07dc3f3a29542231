from encore_cache.cache_backend.policies import Policy, Usage
from support.stores import World, has, put

HOT = {"now": Usage(0, 100), "last": Usage(1, 100), "last too": Usage(1, 10), "old": Usage(5, 50)}


def dropped(policy, free=1e12, room=1e12):
    return policy.victims(HOT, free, room)


def test_none_keeps_nothing_and_classic_only_the_current_prompt():
    assert set(dropped(Policy("none"))) == set(HOT)
    assert set(dropped(Policy("classic"))) == {"last", "last too", "old"}


def test_lru_drops_whole_generations_and_never_the_current_one():
    assert dropped(Policy("lru", count=4)) == []
    assert dropped(Policy("lru", count=3)) == ["old"]
    assert set(dropped(Policy("lru", count=2))) == {"last", "last too", "old"}
    assert "now" not in dropped(Policy("lru", count=0))


def test_ram_pressure_drops_by_weight_until_a_tenth_over_the_headroom():
    policy = Policy("ram", headroom=1000)
    assert dropped(policy, free=1000) == []
    assert dropped(policy, free=999) == ["old", "last"]  # 50 x 1.3^5 is above 100 x 1.3
    assert dropped(policy, free=900) == ["old", "last", "now"]


def test_the_cap_holds_under_every_policy(stores):
    store = stores(policy=Policy("ram"), memory_size="3500 bytes")
    for number in range(10):
        put(store, number)
        assert has(store, number)
    assert store.memory.hot_bytes == 3000


def test_only_small_values_that_hit_stay_in_memory(stores):
    store = stores(policy=Policy("ram"))
    put(store, "small"), put(store, "large", 2_000_000)
    assert store.memory.hot_bytes == store.memory.pending_bytes == 0
    assert has(store, "small") and has(store, "large", 2_000_000)
    assert store.memory.hot_bytes == 1000


def test_classic_follows_the_prompts(stores):
    store = stores(policy=Policy("classic"))
    put(store, "a"), put(store, "b", 500)
    store.memory.enter_prompt("one")
    assert has(store, "a") and has(store, "b", 500)
    store.memory.enter_prompt("two")
    assert has(store, "b", 500)
    store.memory.trim()
    assert store.memory.hot_bytes == 500


def test_a_machine_short_of_memory_gets_it_back(stores):
    world = World()
    store = stores(policy=Policy("classic"), machine=world.machine)
    put(store, "a")
    assert has(store, "a") and store.memory.hot_bytes
    world.memory = 1e6
    store.memory.trim()
    assert has(store, "a") and store.memory.hot_bytes == 0
