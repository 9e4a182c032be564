-- The decisions to learn from, episode by episode, of those that began at or after `$since`.
WITH chosen AS (
    SELECT start, place, decision, part, writer, reward, has_ended, start >= (
        SELECT coalesce(min(start), 9e18) FROM intact_episodes WHERE NOT is_closed
    ) AS is_waiting
    FROM parted_steps JOIN learnable_episodes USING (id, part)
    WHERE start >= $since
)
SELECT start, part, writer, reward, has_ended, is_waiting, line.json
FROM read_ndjson_objects($files, ignore_errors = true, maximum_object_size = $longest_line) AS line
JOIN chosen ON hash(line.json ->> 'decision') = chosen.decision
WHERE json_exists(line.json, 'action')
ORDER BY start, place
