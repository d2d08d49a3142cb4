"""The cart and pole of Barto, Sutton and Anderson (1983): push left or right to keep it up."""

import math

INPUTS, ACTIONS, LONGEST = 4, 2, 500


def start(rng):
    """The cart's position and speed, and the pole's angle and its speed."""
    return [rng.uniform(-0.05, 0.05) for _ in range(INPUTS)]


def act(state, action):
    """The state 0.02 s later, the reward, and whether the pole fell or the cart left the track."""
    x, speed, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    thrust = ((10 if action else -10) + 0.05 * spin**2 * sin) / 1.1
    turning = (9.8 * sin - cos * thrust) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    changes = speed, thrust - 0.05 * turning * cos / 1.1, spin, turning
    x, speed, angle, spin = (s + 0.02 * change for s, change in zip(state, changes, strict=True))
    return [x, speed, angle, spin], 1.0, abs(x) > 2.4 or abs(angle) > math.radians(12)
