"""Scheduling of requests: on the event loop or on a thread, and in order if there is a history."""

import asyncio
from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from rarefit.errors import DataError
from rarefit.workflows.serve.protocol import BodyParser
from rarefit.workflows.serve.rows import SOURCE_NAME, RequestRows
from rarefit.workflows.serve.scorer import PreparedRows, PreparedTable, Scorer

_MAX_INLINE_BYTES = 32 << 10  # of a body that is parsed on the event loop
_MAX_BATCH_REQUESTS = 64  # after which a batch waits for no more
_IDLE_ITERATIONS = 2  # of the event loop: one reads a request, and the next one runs its task


class ScoringService:
    """Scores request bodies with the current `scorer`. Call it on one event loop.

    A request on the fast path is scored on the loop, which is quicker than handing it to a thread.
    Requests that arrive together share one query of the history, and one call of the model.
    """

    def __init__(self, scorer: Scorer, parser: BodyParser) -> None:
        self.scorer, self._parser = scorer, parser
        # The server's open requests, if known. The only one does not wait for others to join it.
        self.request_tasks: Sized = ()
        self._pending: list[tuple[PreparedRows, asyncio.Future[bytes]]] = []
        # Set unless a thread is using the history. A lock would release its waiters one per
        # iteration of the loop, after which their rows would never be batched again.
        self._history_idle = asyncio.Event()
        self._history_idle.set()
        # Always the same thread, as each further one would keep a heap of several MB.
        self._history_executor = ThreadPoolExecutor(1, "rarefit-history")

    async def score_body(self, body: bytes, is_csv: bool, charset: str | None) -> bytes:
        """Return the JSON objects of the rows, separated by commas."""
        rows, is_small = None, len(body) <= _MAX_INLINE_BYTES
        if not is_csv:
            parse = partial(self._parser.parse_json, body, charset)
            rows = parse() if is_small else await asyncio.to_thread(parse)
        elif is_small and self.scorer.model.schema.header:
            rows = self._parser.parse_plain_csv(body, charset)
        while not self._history_idle.is_set():
            await self._history_idle.wait()
        scorer = self.scorer
        if rows and (request := scorer.prepare_rows(rows)):
            return await self._score_rows(request)
        prepare: Callable[[], PreparedTable | None]
        if is_csv:
            prepare = partial(self._prepare_csv, scorer, body, charset)
        else:
            prepare = partial(self._prepare_json, scorer, rows)
        run_on_thread = self._run_with_history if scorer.features else asyncio.to_thread
        prepared = await run_on_thread(prepare)
        return await asyncio.to_thread(scorer.score_table, prepared) if prepared else b""

    async def run_exclusively[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on a thread, while no request uses the history."""
        while not self._history_idle.is_set():
            await self._history_idle.wait()
        return await self._run_with_history(function)

    def replace_scorer(self, scorer: Scorer) -> None:
        self._score_pending_rows()
        self.scorer = scorer

    async def _run_with_history[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on a thread, and make requests wait. `_history_idle` must be set.

        The caller resumes before any request that waited meanwhile.
        """
        self._score_pending_rows()  # which reads the history
        self._history_idle.clear()
        try:
            future = self._history_executor.submit(copy_context().run, function)
            return await asyncio.wrap_future(future)
        finally:
            self._history_idle.set()

    def _prepare_csv(self, scorer: Scorer, body: bytes, charset: str | None) -> PreparedTable:
        schema = scorer.model.schema.input_schema
        return scorer.prepare_table(self._parser.parse_csv(body, charset, schema))

    def _prepare_json(self, scorer: Scorer, rows: RequestRows | None) -> PreparedTable | None:
        if rows is None or not rows.cells:
            return None
        if not rows.names:
            raise DataError(f"{SOURCE_NAME} has rows, but no columns.")
        return scorer.prepare_table(rows.to_table(scorer.model.schema.missing_tokens), rows)

    async def _score_rows(self, request: PreparedRows) -> bytes:
        if not self._pending and len(self.request_tasks) == 1:
            return self.scorer.score_rows([request])[0]
        future = asyncio.get_running_loop().create_future()
        self._pending.append((request, future))
        if len(self._pending) == 1:
            try:
                await self._collect_requests()
            finally:
                self._score_pending_rows()
        return await future

    async def _collect_requests(self) -> None:
        """Run the loop, without sleeping, until no more requests join the pending ones."""
        idle_count = 0
        while idle_count < _IDLE_ITERATIONS and 0 < len(self._pending) < _MAX_BATCH_REQUESTS:
            previous_count = len(self._pending)
            await asyncio.sleep(0)
            idle_count = idle_count + 1 if len(self._pending) == previous_count else 0

    def _score_pending_rows(self) -> None:
        pending = [item for item in self._pending if not item[1].cancelled()]
        self._pending = []
        if not pending:
            return
        try:
            results = self.scorer.score_rows([request for request, _ in pending])
        except Exception as error:
            for _, future in pending:
                future.set_exception(error)
        else:
            for (_, future), result in zip(pending, results, strict=True):
                future.set_result(result)
