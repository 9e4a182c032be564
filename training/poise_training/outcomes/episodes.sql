-- From `lines` to one policy's `steps` and `episodes`.

SET VARIABLE now = (SELECT max(time) FROM lines);

CREATE VIEW decisions AS
SELECT rowid AS place, * FROM lines WHERE is_decision AND decision IS NOT NULL;

-- Each outcome once, with the place of the decision that owns it. A retry has the first one's id;
-- or no id, and the same owner and content.
CREATE TABLE outcomes AS
WITH sent AS NOT MATERIALIZED (
    SELECT rowid AS place, * FROM lines WHERE reward IS NOT NULL
), matched AS (
    SELECT sent.place, sent.time, sent.reward, sent.done, sent.id, sent.twin,
        sent.decision AS target, decisions.place AS owner
    FROM sent LEFT JOIN decisions USING (decision)
    WHERE sent.decision IS NOT NULL AND coalesce(decisions.policy, sent.policy) = getvariable('policy')
    UNION ALL
    SELECT sent.place, sent.time, sent.reward, sent.done, sent.id, sent.twin,
        sent.episode, decisions.place
    FROM (FROM sent WHERE decision IS NULL AND policy = getvariable('policy')) AS sent
    ASOF LEFT JOIN decisions ON sent.episode = decisions.episode AND sent.place > decisions.place
)
SELECT
    min(place) AS place,
    min(time) AS time,
    arg_min_null(owner, place) AS owner,
    arg_min(reward, place) AS reward,
    arg_min_null(done, place) AS done,
    count(*) - 1 AS repeats
FROM matched
GROUP BY target, id, if(id IS NULL, hash(owner, reward, done, twin), 0);

CREATE TABLE strays AS
SELECT rowid AS place, writer, number, tag, episode FROM lines
WHERE rowid IN (SELECT place FROM outcomes WHERE owner IS NULL);

-- Where a writer skips a number, a line was lost. Unless a stray outcome says whose it was, it may
-- be of any episode that was under way. `reach` is the furthest end of the holes so far.
CREATE TABLE holes AS
WITH skipping AS (
    SELECT writer FROM decisions GROUP BY writer HAVING count(*) <= max(number) - min(number)
), skips AS (
    SELECT writer, lag(number) OVER own AS last_number, number, lag(place) OVER own AS start, place
    FROM decisions SEMI JOIN skipping USING (writer)
    WINDOW own AS (PARTITION BY writer ORDER BY number)
    QUALIFY number > last_number + 1
)
SELECT start, max(place) OVER (ORDER BY start) AS reach FROM skips
WHERE number - last_number - 1 > (
    SELECT count(DISTINCT strays.number) FROM strays
    WHERE strays.writer = skips.writer AND strays.number > last_number AND strays.number < skips.number
);

-- A decision with no episode is one, and ends with its first outcome. An id that goes on after
-- `done` begins another `part`.
CREATE TABLE steps AS
WITH earned AS (
    SELECT owner AS place, sum(reward) AS reward, bool_or(done) AS done, max(place) AS paid_place,
        min(time) AS answered_time, max(time) AS paid_time, min(time) FILTER (done) AS done_time
    FROM outcomes GROUP BY owner
)
SELECT
    place, time, decision, writer, hash(version) AS version, episode IS NULL AS is_alone,
    coalesce(episode, decision) AS id,
    earned.reward, paid_place, answered_time, paid_time, done_time,
    coalesce(earned.done, episode IS NULL AND earned.reward IS NOT NULL) AS done
FROM decisions LEFT JOIN earned USING (place)
WHERE policy = getvariable('policy');

CREATE TABLE endings AS
SELECT id, place, row_number() OVER (PARTITION BY id ORDER BY place) AS part
FROM steps WHERE done AND NOT is_alone;

CREATE VIEW parted_steps AS
SELECT steps.*, coalesce(part, 0) AS part
FROM steps ASOF LEFT JOIN endings ON steps.id = endings.id AND steps.place > endings.place;

-- A stray outcome of an id casts doubt on its parts up to the one that was then under way.
CREATE TABLE doubted AS
WITH named AS (
    SELECT episode AS id, place FROM strays WHERE episode IS NOT NULL
    UNION ALL
    SELECT tagged.episode, place FROM strays
    JOIN (SELECT DISTINCT tag, episode FROM decisions SEMI JOIN strays USING (tag)) AS tagged USING (tag)
)
SELECT named.id, max(coalesce(part, 0)) AS last_part
FROM named ASOF LEFT JOIN endings ON named.id = endings.id AND named.place > endings.place
GROUP BY named.id;

CREATE TABLE sums AS
SELECT
    id, part,
    min(place) AS start,
    greatest(max(place), max(paid_place)) AS last_place,
    max(time) AS last_time,
    count(*) AS length,
    count(reward) AS answered,
    coalesce(sum(reward), 0) AS total,
    bool_or(done) AS done,
    min(done_time) AS done_time,
    greatest(max(answered_time), min(done_time)) AS answered_time,
    max(paid_time) AS paid_time,
    min(version) = max(version) AS has_one_version
FROM parted_steps GROUP BY id, part;

-- Rewards may come after `done`, and even after every decision has had one, as a purchase follows a
-- click. Allow twice as long as they take.
CREATE TABLE settled AS
SELECT
    getvariable('now') - 2 * quantile_disc(paid_time - done_time, 0.99) AS if_done_by,
    getvariable('now') - 2 * quantile_disc(paid_time - answered_time, 0.99) AS if_answered_by
FROM sums WHERE done;

-- If the oldest files were deleted, the episodes that seem to begin first may have begun in them.
SET VARIABLE whole_from = (
    SELECT if(arg_min(number, place) > 1, arg_min(time, place), NULL) FROM decisions
) + (
    SELECT quantile_disc(last_time - time, 0.99) FROM sums JOIN decisions ON start = place
);

CREATE TABLE episodes AS
SELECT
    sums.id, part, sums.start, last_place, length, total, has_one_version, version, is_candidates, trial,
    time AS start_time, greatest(last_time, done_time) AS last_time, answered > 0 AS is_heard,
    sums.done AS has_ended,
    CASE
        WHEN episode IS NOT NULL AND time <= getvariable('whole_from') THEN 'cut'
        WHEN episode IS NOT NULL AND (part <= last_part OR reach > sums.start) THEN 'incomplete'
        WHEN sums.done AND (
            done_time <= if_done_by OR (answered = length AND answered_time <= if_answered_by)
        ) THEN 'whole'
        ELSE 'unfinished'
    END::ENUM('whole', 'unfinished', 'incomplete', 'cut') AS status
FROM sums CROSS JOIN settled
JOIN decisions ON sums.start = decisions.place
LEFT JOIN doubted ON sums.id = doubted.id
ASOF LEFT JOIN holes ON last_place > holes.start;

DROP TABLE sums;

-- In a stretch of the log where most episodes have had no reward, the others are no fair sample:
-- a click is heard of long before its absence is.
CREATE VIEW fair_episodes AS
FROM episodes WHERE start // 1000 IN (
    SELECT start // 1000 FROM episodes GROUP BY ALL HAVING avg(is_heard::INTEGER) >= 0.5
);
