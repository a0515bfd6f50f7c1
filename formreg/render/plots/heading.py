"""A plot's title and the note under it, which give way to a title of the user's own."""

from __future__ import annotations

from typing import Any

from formreg.render.cells import one_line

TITLE, NOTE = "_formreg title", "_formreg note"  # the labels by which a later plot finds them
PLACES = ("left", "center", "right")
PAD, NOTE_LINE = 6, 10.5  # in points


def has_own_title(ax: Any) -> bool:
    """Whether the user has given the axes a title."""
    ours = any(child.get_label() == TITLE for child in ax.get_children())
    return not ours and any(map(ax.get_title, PLACES))


def joined_note(ax: Any, note: str) -> str:
    """The note of a new plot, after that of any earlier one."""
    for earlier in _notes(ax):
        said = one_line(earlier.get_text()).replace(r"\$", "$")  # it will be escaped again
        note = said if note in said else f"{said} Later plot: {note}"
    return note


def set_heading(ax: Any, title: str, note: str, **look: Any) -> None:
    """Set a title with a note under it. The next call of `ax.set_title` takes both away."""
    ours = ax.set_title(title, pad=PAD + NOTE_LINE * len(note.splitlines()), **look)
    ours.set_label(TITLE)
    if note:
        where = {"xycoords": "axes fraction", "xytext": (0, 4), "textcoords": "offset points"}
        style = {"ha": ours.get_ha(), "va": "bottom", "fontsize": 8, "color": "0.4", **look}
        ax.annotate(note, (ours.get_position()[0], 1), label=NOTE, **where, **style)
    _give_way(ax, ours)


def _give_way(ax: Any, title: Any) -> None:
    """Watch for `set_title`, which lowers every title of the axes before it writes the new one.

    That takes back the room that was made for the note, so the note has to go.
    """
    raised = title.get_transform()

    def on_change(_: Any) -> None:
        if title.get_transform() is not raised:
            title.remove_callback(watcher)
            title.set(text="", label="")
            for note in _notes(ax):
                note.remove()

    watcher = title.add_callback(on_change)


def _notes(ax: Any) -> list[Any]:
    return [text for text in ax.texts if text.get_label() == NOTE]
