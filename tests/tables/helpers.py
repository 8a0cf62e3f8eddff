import numpy as np

from downslope.tables import FeatureOptions, Kind, learn_encoder, read_table


def cells(table, name):
    """A column as a list, with None for missing cells and ISO text for dates."""
    kind = table.columns[table.find(name)].kind
    found = []
    for chunk in table.chunks:
        if kind in (Kind.NUMBER, Kind.TIME):
            found += [None if np.isnan(v) else v for v in chunk.numbers(name).tolist()]
        elif kind is Kind.DATE:
            found += [
                None if np.isnan(v) else str(np.datetime64(round(v), "s")).removesuffix("T00:00:00")
                for v in chunk.numbers(name).tolist()
            ]
        else:
            labels = chunk.labels(name)
            found += [labels.values[code].strip() if code >= 0 else None for code in labels.codes]
    return found


def contents(table):
    return {name: cells(table, name) for name in table.columns}


def dense(block):
    parts = [] if block.numbers is None else [block.numbers]
    parts += [block.codes[:, [j]] == np.arange(n) for j, n in enumerate(block.levels)]
    parts += [] if block.sparse is None else [block.sparse.toarray()]
    return np.hstack(parts).astype(float)


def design(encoder, table):
    """The design's columns by name."""
    matrix = np.vstack([dense(encoder.encode(chunk)) for chunk in table.chunks])
    return dict(zip(encoder.names, matrix.T, strict=True))


def learned(data, **options):
    """An encoder learned from all rows of some columns, and its design for them."""
    table = read_table(data)
    encoder = learn_encoder(table, FeatureOptions(**options))
    return encoder, design(encoder, table)


def applied(encoder, source):
    return design(encoder, read_table(source, expected=encoder.columns))


def has_full_rank(columns):
    matrix = np.column_stack(list(columns.values()))
    matrix = matrix - matrix.mean(axis=0)
    return np.linalg.matrix_rank(matrix / np.linalg.norm(matrix, axis=0), 1e-9) == len(columns)
