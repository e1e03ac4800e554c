"""The description of a model that another package adds to EviGround. See `docs/models.md`."""

from EviGroundLib.evidence.outside.cards import Card, Repository, Role

__all__ = ["Card", "Repository", "Role"]
