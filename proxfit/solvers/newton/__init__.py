"""The parts of the Newton methods.

A model is `gradient . d + d . H d / 2` for a move `d` on a working set. `gram` and `products` hold
H in different ways. Each can minimise its model plus an elastic net, with the kernels in `descent`
and `active_set`, and `step` chooses between them. `face` is for other penalties.
"""
