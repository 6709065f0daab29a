"""The smallest document that uses the whole contract."""

from coverwatch.state.packed import Packed


class Note(Packed):
    text: str = ""
    due: int | None = None
    place: tuple[str, float] | None = None

    @property
    def listing(self):
        return self.place


def notes(store):
    return store.table("note", Note.load)
