"""`rarefit serve`: scoring over HTTP.

A request passes through these modules:

1. `app` checks its path, token and size, and maps errors to statuses.
2. `protocol` parses its body into `rows.RequestRows`.
3. `service` batches it with concurrent requests, or moves it to a thread.
4. `scorer` validates its rows, adds them to `history`, and scores them. A few rows with ordinary
   cells take the *fast path* of `fast_rows` and `cells`. All others, and every error, take the
   *table path*, which is the code of `predict`.

`workflow` starts the server, and `reloading` replaces the scorer when a file changes.
"""
