import os

import torch

# Triton reads this as it is imported. Without a card, the kernel then runs in its interpreter.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
