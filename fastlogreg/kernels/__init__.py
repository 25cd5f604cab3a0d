"""Compiled loops. They check nothing: `fastlogreg.data` makes their input safe."""
