-- Version 2 gives answers, questions and contexts an owner. A `principal` is `local` or `token:ID:NAME`.

-- A token's `id` tells it from an earlier token of the same name. That of a token from version 1 starts with `v1-`.
ALTER TABLE tokens ADD COLUMN id TEXT NOT NULL DEFAULT '';
UPDATE tokens SET id = 'v1-' || lower(hex(randomblob(8)));

-- The default token is the local user's own.
CREATE TEMP VIEW named_tokens AS
SELECT 'token:' || id || ':' || name AS principal, 'token:' || name AS context FROM tokens WHERE name != 'default';

ALTER TABLE contexts ADD COLUMN principal TEXT NOT NULL DEFAULT 'local';
UPDATE contexts SET principal = named_tokens.principal FROM named_tokens WHERE named_tokens.context = contexts.name;

ALTER TABLE questions ADD COLUMN principal TEXT NOT NULL DEFAULT 'local';
UPDATE questions SET principal = named_tokens.principal FROM named_tokens WHERE named_tokens.context = questions.context;
UPDATE questions SET arguments = '{}' WHERE allowed IS NOT NULL;

-- Identical questions of one principal merge until their answer has been acted on.
DROP INDEX live_questions;
CREATE UNIQUE INDEX live_questions ON questions (principal, digest) WHERE spent = 0;

-- An open finding stood for every context that it had suspended. Each such token gets its own, to be dismissed.
INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at, principal)
SELECT lower(hex(randomblob(5))), digest, q.kind, q.server, q.tool, arguments, reason, '', can_last, asked_at, t.principal
FROM questions q
JOIN labels l ON l.kind = 'finding' AND l.server = q.server AND l.tool = q.tool
JOIN named_tokens t ON t.context = l.context
WHERE q.kind = 'finding' AND allowed IS NULL AND spent = 0;

-- What has been agreed to for a principal: within one context, or for good where `context` is empty.
ALTER TABLE agreements RENAME TO shared_agreements;
CREATE TABLE agreements (
    principal TEXT NOT NULL,
    context   TEXT NOT NULL,
    kind      TEXT NOT NULL,
    server    TEXT NOT NULL,
    subject   TEXT NOT NULL,
    PRIMARY KEY (principal, context, kind, server, subject)
) STRICT, WITHOUT ROWID;

INSERT INTO agreements
SELECT coalesce(t.principal, 'local'), a.context, kind, server, subject
FROM shared_agreements a LEFT JOIN named_tokens t ON t.context = a.context;

-- What was agreed for good held for every token, so each keeps a copy.
INSERT INTO agreements
SELECT t.principal, '', kind, server, subject FROM shared_agreements a, named_tokens t WHERE a.context = '';

DROP TABLE shared_agreements;
DROP VIEW named_tokens;

-- For an allowed call: a keyed digest of its tool and targets, by which repeated yeses are counted.
ALTER TABLE questions ADD COLUMN targets TEXT;

-- The items that reviews left unapproved, by a digest of their kind and name. `is_current` marks the latest review's.
CREATE TABLE unapproved (
    server      TEXT NOT NULL,
    item        TEXT NOT NULL,
    is_current  INTEGER NOT NULL,
    is_declined INTEGER NOT NULL,
    PRIMARY KEY (server, item)
) STRICT, WITHOUT ROWID;

-- Without these, each new question would read through the arguments of all the others.
CREATE INDEX questions_by_age ON questions (asked_at);
CREATE INDEX open_questions ON questions (principal, context, server, kind) WHERE allowed IS NULL AND spent = 0;

-- `has_rested` is set when a context is used after a long rest, until a question has said so.
-- `has_lost_prints` is set when its fingerprints have been removed for their age.
ALTER TABLE contexts ADD COLUMN has_rested INTEGER NOT NULL DEFAULT 0;
ALTER TABLE contexts ADD COLUMN has_lost_prints INTEGER NOT NULL DEFAULT 0;
