"""What earlier working sets have shown to be too slow on a problem, so that plans avoid it.

A model *crawls* when `method` finds it unfinished, or of little use, at several steps for one
alpha. A compiled model then gives way to `Semismooth` around the same kind of Hessian. Without a
matrix the stages are descent alone, then conjugate gradients, and last a matrix after all.
"""

from dataclasses import dataclass

#: The stages without a matrix, and the products that a solution is taken to need in the later two.
DESCENT, CONJUGATE_GRADIENTS, EXHAUSTED = range(3)
PRODUCTS = {CONJUGATE_GRADIENTS: 200.0, EXHAUSTED: 2000.0}
#: A working set that has grown this much has a far dearer matrix, so descent gets another try.
OUTGROWN = 1.25


@dataclass
class Setbacks:
    """For each of `Plan.model`'s kinds, 0 until it has given way; then 1, or the stage."""

    screened: int = 0
    shared: int = 0
    gram: int = 0
    wide: int = 0
    iterative: int = DESCENT
    #: The most entries on which a model without a matrix has crawled.
    size: int = 0
    #: The sweeps that a solution took when descent last ran alone.
    sweeps: float = 0.0

    def of(self, model: str) -> int:
        """The count for a kind."""
        return int(getattr(self, model))

    def add(self, model: str, by_products: bool, size: int) -> None:
        """Note that this kind has crawled on so many entries, perhaps with conjugate gradients."""
        stage = EXHAUSTED if by_products and model == "iterative" else 1
        setattr(self, model, max(self.of(model), stage))
        self.size = max(self.size, size * (model == "iterative"))

    def grow_to(self, size: int) -> None:
        """Note that the next working set has so many entries."""
        if size > OUTGROWN * self.size:
            self.iterative = DESCENT

    def forgive(self) -> bool:
        """Let the kinds whose trouble is with one alpha try the next. Were there any?"""
        found = self.shared + self.gram + self.wide
        self.shared = self.gram = self.wide = 0
        return found > 0
