-- The episodes that began at or after `$since`, as a table to learn from.
COPY (
    WITH chosen AS (
        SELECT place, decision, writer, id, part, is_alone, reward, status,
            done AND status = 'whole' AS done
        FROM parted_steps JOIN fair_episodes USING (id, part)
        WHERE start >= $since AND (status = 'whole' OR (status = 'unfinished' AND NOT is_alone))
    ), logged AS (
        SELECT chosen.*, line.* EXCLUDE (decision)
        FROM read_json(
            $files, format = 'newline_delimited', ignore_errors = true,
            maximum_object_size = $longest_line,
            columns = {
                decision: 'VARCHAR', state: 'JSON', action_mask: 'JSON', action: 'JSON',
                probability: 'DOUBLE'
            }
        ) AS line
        JOIN chosen ON hash(line.decision) = chosen.decision
        WHERE action IS NOT NULL
    ), taken AS (
        -- A caller whose worker died before it replied asks another about the same state.
        FROM logged WINDOW own AS (PARTITION BY id, part ORDER BY place)
        QUALIFY (
            reward IS NULL AND lead(state) OVER own = state AND lead(writer) OVER own != writer
        ) IS NOT TRUE
    )
    SELECT
        place::VARCHAR AS request_id, 'joined' AS version,
        if(is_alone, NULL, concat('log-', id, '-', part)) AS episode,
        -- A table's states have one form, though callers may send lists or go by `$features`.
        if(
            len($features::VARCHAR[]) > 0 AND state ^@ '[' AND bool_or(state ^@ '{') OVER (),
            to_json(map($features::VARCHAR[], state::JSON[])), state
        ) AS state,
        action_mask, action, probability, coalesce(reward, 0) AS reward, done
    FROM taken
    -- Until an episode has ended, a reward that has not come is unknown, and no 0.
    QUALIFY status = 'whole' OR place <= coalesce(
        min(place) FILTER (taken.reward IS NULL) OVER (PARTITION BY id, part), place
    )
    ORDER BY place
) TO $table (FORMAT json)
