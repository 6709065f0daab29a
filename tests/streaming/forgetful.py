from coverwatch.state.memory import MemoryStore, MemoryTable


class ForgetfulTable(MemoryTable):
    """Rebuilds every document from its dumped fields, as a worker that restarts at each step would."""

    def __init__(self, load):
        super().__init__()
        self.load, self.fields = load, {}

    def put(self, documents):
        for id_, document in documents.items():
            fields = self.fields.get(id_, {}) | dict(document.dump())
            self.fields[id_] = {name: value for name, value in fields.items() if value is not None}
        super().put({id_: self.load(id_, self.fields[id_]) for id_ in documents})

    def delete(self, ids):
        ids = list(ids)
        for id_ in ids:
            self.fields.pop(id_, None)
        super().delete(ids)


class ForgetfulStore(MemoryStore):
    def table(self, name, load):
        return self._tables.setdefault(name, ForgetfulTable(load))
