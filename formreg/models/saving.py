"""Pickles of results name `formreg.models.saving.restore`, so that name must go on existing."""

from formreg.results.saving import restore

__all__ = ["restore"]
