"""Where in an episode it went wrong: ten dimensions, a composite, a class and the step to blame."""
