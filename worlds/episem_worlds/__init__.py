"""The World base class, what its subclasses are built from, the validator and the built-in worlds."""
