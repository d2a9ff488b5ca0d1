"""The probe: finds the omissions that make a user's agent act wrongly on its own tools."""
