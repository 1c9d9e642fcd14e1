CREATE TABLE questions (
    id          TEXT PRIMARY KEY,
    digest      TEXT NOT NULL,
    kind        TEXT NOT NULL,
    server      TEXT NOT NULL,
    tool        TEXT NOT NULL,
    arguments   TEXT NOT NULL,
    reason      TEXT NOT NULL,
    context     TEXT NOT NULL,
    can_last    TEXT NOT NULL,
    asked_at    INTEGER NOT NULL,
    allowed     INTEGER,
    answered_at INTEGER,
    spent       INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Identical questions merge until their answer has been acted on.
CREATE UNIQUE INDEX live_questions ON questions (digest) WHERE spent = 0;

-- What the user has agreed to: within one context, or for good where `context` is empty.
CREATE TABLE agreements (
    context TEXT NOT NULL,
    kind    TEXT NOT NULL,
    server  TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (context, kind, server, subject)
) STRICT, WITHOUT ROWID;

-- The key behind placeholders and fingerprints.
CREATE TABLE installation (key BLOB NOT NULL) STRICT;
INSERT INTO installation VALUES (randomblob(32));

CREATE TABLE contexts (
    name       TEXT PRIMARY KEY,
    epoch      TEXT NOT NULL,
    client     TEXT NOT NULL,
    visits     INTEGER NOT NULL,
    touched_at INTEGER NOT NULL
) STRICT;

-- The ways to find a context: by its name, a client's process, a conversation, or a client's program.
CREATE TABLE handles (
    handle  TEXT PRIMARY KEY,
    context TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- `kind` is used, private, untrusted or finding.
CREATE TABLE labels (
    context TEXT NOT NULL,
    kind    TEXT NOT NULL,
    server  TEXT NOT NULL,
    tool    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    PRIMARY KEY (context, kind, server, tool)
) STRICT, WITHOUT ROWID;

CREATE TABLE allowances (
    context TEXT NOT NULL,
    server  TEXT NOT NULL,
    sources TEXT NOT NULL,
    bytes   INTEGER NOT NULL,
    PRIMARY KEY (context, server)
) STRICT, WITHOUT ROWID;

-- What was written from a context with untrusted content. An empty `path` is the server's whole store.
CREATE TABLE tainted (
    path    TEXT NOT NULL,
    server  TEXT NOT NULL,
    is_file INTEGER NOT NULL,
    PRIMARY KEY (path, server)
) STRICT, WITHOUT ROWID;
CREATE INDEX tainted_by_server ON tainted (server);

-- `servers` is a JSON array, empty for all of them.
CREATE TABLE tokens (
    name    TEXT PRIMARY KEY,
    secret  TEXT NOT NULL,
    servers TEXT NOT NULL
) STRICT, WITHOUT ROWID;
