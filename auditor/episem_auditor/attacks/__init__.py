"""Attack episodes to verdicts and figures. Only a case's verifier says that an attack worked."""
