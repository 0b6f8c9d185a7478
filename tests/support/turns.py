"""Take one lane's turn by hand, with no worker."""

from jobs.engine.claiming import NO_LIMITS, Rotation, Turn, take_together


def take_turn(lane, slots=96, rotation=None, limits=NO_LIMITS):
    turn = Turn(lane, slots, rotation or Rotation(), limits)
    take_together([turn])
    return turn
