def page(rows, number, size, where=None, unique_by=None):
    rows = [row for row in rows if (where or {}).items() <= row.items()]
    if unique_by is not None:
        first = {}
        for row in rows:
            first.setdefault(row[unique_by], row)
        rows = list(first.values())
    start = (number - 1) * size
    return {"rows": rows[start : start + size], "pages": -(-len(rows) // size)}
