-- From `timed_lines` to one policy's `steps` and `episodes`.

CREATE VIEW decisions AS FROM timed_lines WHERE is_decision AND decision IS NOT NULL;

CREATE VIEW numbered AS
FROM timed_lines WHERE (is_decision AND decision IS NOT NULL) OR is_forgotten;

-- Each outcome, with the place of the decision that owns it.
CREATE TABLE outcomes AS
WITH sent AS NOT MATERIALIZED (
    FROM timed_lines WHERE reward IS NOT NULL
)
SELECT sent.place, sent.time, sent.reward, sent.done, sent.id, sent.twin,
    sent.decision AS target, decisions.place AS owner
FROM sent LEFT JOIN decisions USING (decision)
WHERE sent.decision IS NOT NULL AND coalesce(decisions.policy, sent.policy) = getvariable('policy')
UNION ALL
SELECT sent.place, sent.time, sent.reward, sent.done, sent.id, sent.twin,
    sent.episode, decisions.place
FROM (FROM sent WHERE decision IS NULL AND policy = getvariable('policy')) AS sent
ASOF LEFT JOIN decisions ON sent.episode = decisions.episode AND sent.place > decisions.place;

-- A retry has the first one's id. With no id it has the same owner and content, and it either comes
-- soon or ends the episode again.
CREATE TABLE retries AS
WITH keyed AS NOT MATERIALIZED (
    SELECT *, hash(target, id, if(id IS NULL, hash(owner, reward, done, twin), 0)) AS key
    FROM outcomes
)
SELECT place FROM keyed SEMI JOIN (SELECT key FROM keyed GROUP BY key HAVING count(*) > 1) USING (key)
WINDOW alike AS (PARTITION BY key ORDER BY place)
QUALIFY row_number() OVER alike > 1
    AND (id IS NOT NULL OR done OR time - lag(time) OVER alike <= getvariable('retry'));

DELETE FROM outcomes WHERE place IN (FROM retries);

CREATE TABLE strays AS
SELECT rowid AS place, writer, number, tag, episode FROM lines
WHERE rowid IN (SELECT place FROM outcomes WHERE owner IS NULL);

-- Where a writer skips a number, a line was lost. Unless a stray outcome says whose it was, it may
-- be of any episode that was under way. `reach` is the furthest end of the holes so far.
CREATE TABLE holes AS
WITH skipping AS (
    SELECT writer FROM numbered GROUP BY writer HAVING count(*) <= max(number) - min(number)
), skips AS (
    SELECT writer, lag(number) OVER own AS last_number, number, lag(place) OVER own AS start, place
    FROM numbered SEMI JOIN skipping USING (writer)
    WINDOW own AS (PARTITION BY writer ORDER BY number)
    QUALIFY number > last_number + 1
)
SELECT start, max(place) OVER (ORDER BY start) AS reach FROM skips
WHERE number - last_number - 1 > (
    SELECT count(DISTINCT strays.number) FROM strays
    WHERE strays.writer = skips.writer AND strays.number > last_number AND strays.number < skips.number
);

-- A decision with no episode is one, and ends with its first outcome. An id that goes on after
-- `done` begins another `part`. A V2 reply names no decision, so it can get no reward.
CREATE TABLE steps AS
WITH earned AS (
    SELECT owner AS place, sum(reward) AS reward, bool_or(done) AS done, max(place) AS paid_place,
        max(time) AS paid_time, min(time) FILTER (done) AS done_time
    FROM outcomes GROUP BY owner
)
SELECT
    place, time, decision, writer, hash(version) AS version, episode IS NULL AS is_alone,
    coalesce(episode, decision) AS id,
    earned.reward, paid_place, paid_time, done_time, earned.done IS false AS promises_more,
    coalesce(earned.done, episode IS NULL AND earned.reward IS NOT NULL) AS done
FROM decisions LEFT JOIN earned USING (place)
WHERE policy = getvariable('policy') AND NOT is_v2;

CREATE TABLE endings AS
SELECT id, place, row_number() OVER (PARTITION BY id ORDER BY place) AS part
FROM steps WHERE done AND NOT is_alone;

CREATE VIEW parted_steps AS
SELECT steps.*, coalesce(part, 0) AS part
FROM steps ASOF LEFT JOIN endings ON steps.id = endings.id AND steps.place > endings.place;

-- A stray outcome of an id casts doubt on its parts up to the one that was then under way. So does
-- a forgotten decision, which may also have been the one that ended a part.
CREATE TABLE doubted AS
WITH named AS (
    SELECT episode AS id, place FROM strays WHERE episode IS NOT NULL
    UNION ALL
    SELECT tagged.episode, place FROM strays
    JOIN (SELECT DISTINCT tag, episode FROM decisions SEMI JOIN strays USING (tag)) AS tagged USING (tag)
    UNION ALL
    SELECT episode, place FROM numbered WHERE is_forgotten AND episode IS NOT NULL
)
SELECT named.id, max(coalesce(part, 0)) AS last_part
FROM named ASOF LEFT JOIN endings ON named.id = endings.id AND named.place > endings.place
GROUP BY named.id;

CREATE TABLE sums AS
SELECT
    id, part,
    min(place) AS start,
    greatest(max(place), max(paid_place)) AS last_place,
    min(time) AS start_time,
    max(time) AS last_time,
    count(*) AS length,
    coalesce(sum(reward), 0) AS total,
    bool_or(done) AS is_done,
    bool_or(promises_more) AS promises_more,
    min(done_time) AS done_time,
    max(paid_time) AS paid_time,
    min(version) = max(version) AS has_one_version
FROM parted_steps GROUP BY id, part;

-- An episode that is never `done` has ended once it has been silent for the window. That must
-- outlast the pauses between decisions, of which a window of 0 says nothing.
SET VARIABLE pause = (
    SELECT nullif(quantile_disc(longest, 0.99), -1) FROM (
        SELECT coalesce(max(pause), -1) AS longest FROM (
            SELECT id, if(lag(done) OVER own, NULL, time - lag(time) OVER own) AS pause
            FROM steps WHERE NOT is_alone WINDOW own AS (PARTITION BY id ORDER BY place)
        ) GROUP BY id
    )
);
SET VARIABLE silence = CASE
    WHEN getvariable('pause') IS NULL THEN getvariable('window')
    WHEN getvariable('window') = 0 THEN greatest(getvariable('usual_window'), 2 * getvariable('pause'))
    ELSE greatest(getvariable('window'), 2 * getvariable('pause'))
END;

-- How long an episode's rewards have taken, in all but a few.
SET VARIABLE wait = (SELECT quantile_disc(paid_time - last_time, 0.99) FROM sums);

-- If the oldest files were deleted, the episodes that seem to begin first may have begun in them.
SET VARIABLE cut_at = (SELECT if(arg_min(number, place) > 1, arg_min(time, place), NULL) FROM numbered);
SET VARIABLE whole_from = getvariable('cut_at') + (
    SELECT quantile_disc(last_time - start_time, 0.99) FROM sums
);

-- `closes` is when its window does. One that `is_ripe` has most likely had its rewards sooner.
CREATE TABLE episodes AS
SELECT
    sums.id, part, sums.start, last_place, length, total, has_one_version, version, is_candidates,
    trial, start_time, is_done, paid_time,
    coalesce("group", sums.id) AS unit,
    episode IS NULL AS is_alone,
    is_alone OR (getvariable('pause') IS NULL AND length = 1) AS is_single,
    CASE
        WHEN is_alone THEN last_time + getvariable('window')
        WHEN done_time <= last_time + getvariable('silence') THEN done_time + getvariable('window')
        ELSE last_time + getvariable('silence')
    END AS closes,
    closes <= getvariable('now') AS is_closed,
    is_closed OR (
        (is_done OR (is_single AND NOT promises_more))
        AND last_time + getvariable('wait') <= getvariable('now')
    ) IS true AS is_ripe,
    CASE
        WHEN NOT is_alone AND start_time <= getvariable('whole_from') THEN 'cut'
        WHEN NOT is_alone AND (part <= last_part OR reach > sums.start) THEN 'incomplete'
        WHEN is_done OR is_closed THEN 'whole'
        ELSE 'unfinished'
    END::ENUM('whole', 'unfinished', 'incomplete', 'cut') AS status
FROM sums
JOIN decisions ON sums.start = decisions.place
LEFT JOIN doubted ON sums.id = doubted.id
ASOF LEFT JOIN holes ON last_place > holes.start;

DROP TABLE sums;

CREATE VIEW intact_episodes AS FROM episodes WHERE status IN ('whole', 'unfinished');

-- Rewards that came after their episode's window had closed, to the second.
CREATE TABLE late AS
SELECT start, outcomes.reward, (outcomes.time - closes) // 1000 AS delay
FROM (FROM intact_episodes WHERE paid_time >= closes + 1000)
JOIN parted_steps USING (id, part)
JOIN outcomes ON owner = parted_steps.place
WHERE delay > 0 AND outcomes.reward != 0;

-- Training does not wait for the window. But a click is heard of before its absence is, so single
-- decisions count only up to the first whose reward is still due; and none count from before
-- rewards were sent at all.
CREATE VIEW learnable_episodes AS
SELECT *, status = 'whole' OR is_ripe AS has_ended FROM intact_episodes
WHERE last_place >= (SELECT min(start) FROM episodes WHERE paid_time IS NOT NULL) AND (
    NOT is_single OR has_ended AND start < (
        SELECT coalesce(min(start), 9e18) FROM intact_episodes
        WHERE is_single AND paid_time IS NULL AND NOT is_ripe
    )
);
