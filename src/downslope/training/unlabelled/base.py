"""What the models without a target share: the run over a table, outputs, words and the file."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from downslope.errors import CellError, OptionError
from downslope.progress import ProgressBar
from downslope.tables import Chunk, Encoder, Table, read_table
from downslope.tables.records import from_plain, require, to_plain
from downslope.training.data.placing import local_paths, opened
from downslope.training.files import check_destination
from downslope.training.fitting.fit import too_large
from downslope.training.model import Shown
from downslope.training.model_file import write_document
from downslope.training.options.whereabouts import table_options
from downslope.training.pipeline import named_files
from downslope.training.predicting.outputs import Columns, Fallbacks, Outputs
from downslope.training.unlabelled.options import TableOptions
from downslope.training.unlabelled.space import learn_space
from downslope.training.wording.summary import Listing
from downslope.training.wording.text import bullets, paragraphs

Write = Callable[[Sequence[str], Iterable[Columns]], None]


@dataclass(frozen=True)
class Account:
    """What the model file keeps of a run: what was decided, and what to worry about."""

    rows: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(0 < self.rows < 2**63, "the rows are not counted")


@dataclass(frozen=True)
class Origin:
    """The options of a run, the files that it read, and those files as they were named."""

    options: TableOptions
    inputs: tuple[Path, ...]
    source: tuple[str, ...]


@dataclass(eq=False, repr=False)
class UnlabelledModel(Shown):
    """A model with all its preprocessing.

    Methods that take a table match its columns by name, and take the options that say how to read
    a file, and `memory` and `scheduler`.

    Attributes:
        origin: None once loaded.
        concerns: The solver's warnings, which are also among the account's.
    """

    command: ClassVar[str]
    options_type: ClassVar[type[TableOptions]]

    encoder: Encoder
    account: Account
    origin: Origin | None = field(default=None, kw_only=True)
    concerns: Sequence[Warning] = field(default=(), kw_only=True)

    @classmethod
    def encoder_for(cls, table: Table, options: Any) -> Encoder:
        return learn_space(table, options.features)

    @classmethod
    def learn(cls, table: Table, encoder: Encoder, options: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def from_parts(cls, encoder: Encoder, account: Account, record: dict[str, Any]) -> Self:
        """The inverse of `parts`. It may raise anything that a damaged record causes."""
        raise NotImplementedError

    def parts(self) -> dict[str, Any]:
        """What the model file holds besides the encoder and the account."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        """The columns that `downslope predict` writes."""
        raise NotImplementedError

    def columns(self, chunk: Chunk) -> Columns:
        raise NotImplementedError

    def headlines(self) -> list[str]:
        """A title, and then what was found."""
        raise NotImplementedError

    def listings(self, most_features: int) -> list[Listing]:
        raise NotImplementedError

    def findings(self) -> dict[str, Any]:
        """What `to_dict` has besides the rows and the notes."""
        raise NotImplementedError

    @classmethod
    def run(cls, source: Any, options: TableOptions, write: Write | None = None) -> Self:
        """`write` is given every row's outputs while the table is still open."""
        inputs = tuple(local_paths(source, options.placement))
        with opened(options.placement, source) as place:
            table = read_table(source, options.reading, place=place)
            encoder = cls.encoder_for(table, options)
            try:
                with ProgressBar():
                    model = cls.learn(table, encoder, options)
            except CellError as error:
                raise too_large(encoder, error) from None
            if write is not None:
                write(model.names, table.chunks.map(model.columns))
        kept = replace(options, placement=options.placement.by_address())
        return replace(model, origin=Origin(kept, inputs, named_files(source)))

    @classmethod
    def trained(cls, source: Any, keywords: dict[str, Any]) -> Self:
        model = cls.run(source, cls.options_type.of(keywords))
        for concern in model.concerns:
            warnings.warn(concern, stacklevel=3)
        return model

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        encoder = Encoder.from_record(document["encoder"])
        require(encoder.terms, "there are no features")
        return cls.from_parts(
            encoder, from_plain(Account, document["account"], "account"), document
        )

    def __repr__(self) -> str:
        return f"<downslope.{type(self).__name__}: {self.headlines()[0]}>"

    @property
    def inputs(self) -> tuple[Path, ...]:
        return self.origin.inputs if self.origin else ()

    @property
    def notes(self) -> list[str]:
        """What was decided for the user, then anything to worry about."""
        return [*self.account.notes, *self.account.warnings]

    def predictions(self, data: Any, interval: None = None, **reading: Any) -> Outputs:
        """The columns that `downslope predict` writes, to go through a chunk at a time."""
        if interval is not None:
            raise OptionError(f"A model from `{self.command}` has no intervals.")
        needed, compute = self.encoder.columns, self._with_fallbacks
        return Outputs(data, *table_options(reading), needed, self.names, compute)

    def _with_fallbacks(self, chunk: Chunk) -> tuple[Columns, Fallbacks]:
        return self.columns(chunk), self.encoder.fallbacks(chunk)

    def summary(self, most_features: int = 200) -> str:
        """What the command prints."""
        return paragraphs(
            self.headlines(),
            *(listing.lines() for listing in self.listings(most_features)),
            bullets("Warnings", self.account.warnings),
            bullets("Notes", self.account.notes),
        )

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return {
            "task": self.command,
            "rows": self.account.rows,
            **self.findings(),
            "notes": self.notes,
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. An earlier file is replaced whole or not at all."""
        check_destination(Path(path), self.inputs)
        shared = {"encoder": self.encoder.to_record(), "account": to_plain(self.account)}
        write_document(Path(path), self.parts() | shared, self.command)
