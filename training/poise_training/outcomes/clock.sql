-- The log's own time, in milliseconds. A replica's clock may be wrong, but a line was written between
-- its neighbours, and no later than most of those that follow it.

UPDATE lines SET stamp = middle FROM (
    SELECT rowid AS place, lag(stamp) OVER log AS earlier, lead(stamp) OVER log AS later,
        greatest(least(earlier, later), least(stamp, greatest(earlier, later))) AS middle
    FROM lines WINDOW log AS (ORDER BY rowid)
    QUALIFY earlier NOTNULL AND later NOTNULL AND abs(middle - stamp) > 1000
) WHERE rowid = place;

CREATE TABLE ceilings AS
SELECT rowid // 256 - 1 AS block, quantile_disc(stamp, 0.5) AS ceiling FROM lines GROUP BY block;

-- The last line's time, unless that is still to come; and then as long as the log has been idle.
SET VARIABLE now = getvariable('idle') + (
    SELECT if(
        arg_max(stamp, rowid) <= epoch_ms(now()), arg_max(stamp, rowid), quantile_disc(stamp, 0.5)
    )
    FROM (SELECT rowid, stamp FROM lines WHERE stamp IS NOT NULL ORDER BY rowid DESC LIMIT 256)
);

CREATE VIEW timed_lines AS
SELECT lines.rowid AS place, least(stamp, ceiling, getvariable('now')) AS time, lines.*
FROM lines LEFT JOIN ceilings ON lines.rowid // 256 = block;
