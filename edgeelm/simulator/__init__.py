"""A simulated conveyor belt with ground truth."""

from edgeelm.simulator.belt import Belt, BeltSettings, Crossing, Scene
from edgeelm.simulator.produce import KINDS
from edgeelm.simulator.surface import SURFACES

__all__ = ["KINDS", "SURFACES", "Belt", "BeltSettings", "Crossing", "Scene"]
