-- The log without its states. A line's place, its rowid, orders it: the replicas' clocks may differ.
-- A decision's id is WRITER-NUMBER, and in an episode WRITER-NUMBER-TAG. One that was forgotten
-- leaves its number. The hashes only save memory, and never leave this database.
CREATE TABLE lines AS
SELECT
    epoch_ms(time) AS stamp,
    action IS NOT NULL AS is_decision,
    protocol IS NOT NULL OR (action IS NOT NULL AND id IS NOT NULL) AS is_v2,
    forgotten IS NOT NULL AS is_forgotten,
    policy,
    version,
    side = 'candidate' AS is_candidates,
    trial,
    if(decision IS NULL, NULL, hash(decision)) AS decision,
    hash(split_part(coalesce(decision, forgotten), '-', 1)) AS writer,
    try_cast(split_part(coalesce(decision, forgotten), '-', 2) AS BIGINT) AS number,
    try_cast('0x' || nullif(split_part(decision, '-', 3), '') AS UINTEGER) AS tag,
    if(episode IS NULL, NULL, hash(policy || '/' || episode)) AS episode,
    if("group" IS NULL, NULL, hash("group")) AS "group",
    reward,
    done,
    if(id IS NULL, NULL, hash(id)) AS id,
    twin
FROM read_json(
    $files, format = 'newline_delimited', ignore_errors = true, maximum_object_size = $longest_line,
    columns = {
        time: 'TIMESTAMP', made_up: 'BOOLEAN', protocol: 'VARCHAR', forgotten: 'VARCHAR',
        policy: 'VARCHAR', version: 'VARCHAR', action: 'JSON', decision: 'VARCHAR',
        episode: 'VARCHAR', 'group': 'VARCHAR', side: 'VARCHAR',
        trial: 'STRUCT(candidate VARCHAR, incumbent VARCHAR, share DOUBLE)',
        reward: 'DOUBLE', done: 'BOOLEAN', id: 'VARCHAR', twin: 'INTEGER'
    }
)
WHERE made_up IS NOT TRUE
