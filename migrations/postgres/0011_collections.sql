-- The index from a changed export to the collections that may include it. A term is a hash of a resource type with a
-- tag, a title, a parameter's value or nothing more. Whatever a collection includes has one of that collection's terms.
CREATE TABLE collection_terms (
    node_id    BIGINT NOT NULL REFERENCES nodes (id),
    digest     TEXT NOT NULL,
    -- 0 stands for any resource, until the node's next compile gives the collection its terms.
    term       BIGINT NOT NULL,
    -- The node's role, which is empty if it has none.
    role       TEXT NOT NULL,
    -- Whether the collection's lag is 1.
    is_untried BIGINT NOT NULL,
    PRIMARY KEY (node_id, digest, term)
);

INSERT INTO collection_terms (node_id, digest, term, role, is_untried)
SELECT c.node_id, c.digest, 0, coalesce(n.role, ''), CASE WHEN c.lag = 1 THEN 1 ELSE 0 END
FROM collections c JOIN nodes n ON n.id = c.node_id;

CREATE INDEX collection_terms_by_role ON collection_terms (term, role, digest);
CREATE INDEX collection_terms_to_mark ON collection_terms (term, digest) WHERE is_untried = 0;
CREATE INDEX collection_terms_untried ON collection_terms (role, node_id) WHERE is_untried = 1;
CREATE INDEX collections_to_mark ON collections (digest) WHERE lag <> 1;
