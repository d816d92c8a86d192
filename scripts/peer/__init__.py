"""nmt_train's model in PyTorch: its numerical reference, and its rival for speed.

Install scripts/peer/requirements.txt, then run these from the repository's root:

    python -m scripts.peer.compare   losses, gradients, updates and scores against nmt_train's
    python -m scripts.peer.bench     training speed and memory, side by side
    python -m scripts.peer.epoch     the time of one Multi30k epoch in PyTorch

scripts.peer.two_devices has another rival: two runs of nmt_train that share nothing.
"""
