-- The log without its states. A line's place, its rowid, orders it: the replicas' clocks may differ.
-- A decision's id is WRITER-NUMBER, and in an episode WRITER-NUMBER-TAG.
CREATE TABLE lines AS
SELECT
    epoch_ms(time) AS time,
    action IS NOT NULL AS is_decision,
    policy,
    version,
    side = 'candidate' AS is_candidates,
    trial,
    if(decision IS NULL, NULL, hash(decision)) AS decision,
    hash(split_part(decision, '-', 1)) AS writer,
    try_cast(split_part(decision, '-', 2) AS BIGINT) AS number,
    try_cast('0x' || nullif(split_part(decision, '-', 3), '') AS UINTEGER) AS tag,
    if(episode IS NULL, NULL, hash(policy || '/' || episode)) AS episode,
    reward,
    done,
    if(id IS NULL, NULL, hash(id)) AS id,
    twin
FROM read_json(
    $files, format = 'newline_delimited', ignore_errors = true, maximum_object_size = $longest_line,
    columns = {
        time: 'TIMESTAMP', made_up: 'BOOLEAN', policy: 'VARCHAR', version: 'VARCHAR',
        action: 'JSON', decision: 'VARCHAR', episode: 'VARCHAR', side: 'VARCHAR',
        trial: 'STRUCT(candidate VARCHAR, incumbent VARCHAR, share DOUBLE)',
        reward: 'DOUBLE', done: 'BOOLEAN', id: 'VARCHAR', twin: 'INTEGER'
    }
)
WHERE made_up IS NOT TRUE
