CREATE TABLE questions (
    id          TEXT PRIMARY KEY,
    digest      TEXT NOT NULL,
    kind        TEXT NOT NULL,
    server      TEXT NOT NULL,
    tool        TEXT NOT NULL,
    arguments   TEXT NOT NULL,
    reason      TEXT NOT NULL,
    context     TEXT NOT NULL,
    asked_at    INTEGER NOT NULL,
    allowed     INTEGER,
    answered_at INTEGER,
    spent       INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Identical questions merge until their answer has been acted on.
CREATE UNIQUE INDEX live_questions ON questions (digest) WHERE spent = 0;

-- What the user has agreed to for good: a project folder for a server, for one.
CREATE TABLE agreements (
    kind    TEXT NOT NULL,
    server  TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (kind, server, subject)
) STRICT, WITHOUT ROWID;
