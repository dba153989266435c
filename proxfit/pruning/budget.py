"""The limits that a pruned model must keep to."""

import math
from dataclasses import dataclass

from proxfit.pruning.packing import byte_count, leaf_bits, quantise
from proxfit.pruning.trees import Trees


@dataclass(frozen=True)
class Budget:
    """Hard limits on a model. Under one on bytes, its leaves are quantised."""

    members: float = math.inf
    nodes: float = math.inf
    bytes: float = math.inf

    @property
    def limits_size(self) -> bool:
        """Whether there is a limit on the nodes or the bytes."""
        return min(self.nodes, self.bytes) < math.inf

    def allows(self, trees: Trees) -> bool:
        """Whether these trees are within all limits."""
        small = len(trees) <= self.members and trees.node_count <= self.nodes
        return small and (self.bytes == math.inf or byte_count(trees, True) <= self.bytes)

    def room(self, trees: Trees) -> float:
        """About how many nodes fit, if they are like those of `trees`."""
        fixed = 4 * len(trees.bias)
        each = (byte_count(trees, True) - fixed) / trees.node_count
        return min(self.nodes, (self.bytes - fixed) / each)

    def too_small(self) -> ValueError:
        """The error for a budget that nothing fits."""
        limits = {"max_nodes": self.nodes, "max_bytes": self.bytes}
        given = " and ".join(f"{name}={n}" for name, n in limits.items() if n < math.inf)
        return ValueError(
            f"nothing fits {given}: one split takes 3 nodes, and about 10 bytes, or 6 for each "
            "class if there are many. Raise the budget."
        )

    def rounded(self, trees: Trees) -> Trees:
        """The trees with the values that will be stored."""
        return quantise(trees, leaf_bits(trees, True)) if self.bytes < math.inf else trees
