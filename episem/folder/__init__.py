"""The run folder: its manifest, its log of episodes, and the files derived from them."""
