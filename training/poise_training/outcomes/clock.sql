-- The log's own time, in milliseconds. A replica's clock may be wrong, but a line was written no
-- later than most of those that follow it.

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
