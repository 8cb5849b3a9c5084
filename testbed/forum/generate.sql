-- Five years of a question-and-answer site. The random numbers come from ../distributions.sql.
-- Each user and post has a rank, and every foreign key favours the low ranks. So the heavy hitters
-- are the same in every table. Ranks are not written out, and ids do not follow them.
CREATE MACRO last_day() AS 1825;
CREATE MACRO user_count() AS scaled(40000);
CREATE MACRO post_count() AS scaled(90000);
CREATE MACRO moment(day) AS TIMESTAMP '2020-01-01' + to_seconds((day * 86400)::BIGINT);
-- Multiplying by a prime permutes the ranks.
CREATE MACRO user_key(rank) AS rank * 2147483647 % user_count() + 1;
CREATE MACRO joining_day(rank) AS last_day() * (rank - 1) / user_count();
-- The rank of a user who has joined by `day`.
CREATE MACRO some_user(u, day, flat) AS zipf(u, 1 + floor(user_count() * day / last_day()), flat);
CREATE MACRO some_post(u, flat) AS zipf(u, post_count(), flat);
-- Most things happen soon after their cause.
CREATE MACRO soon_after(day, u) AS day + (last_day() - day) * u ** 8;
-- A factor around 1, from 1/e to e.
CREATE MACRO noise(n, label) AS exp(2 * chance(n, label) - 1);

CREATE TABLE users AS
SELECT user_key(rank) AS id, 'user' || id AS name,
    CASE WHEN chance(rank, 'profile') < 0.25 + 500 / (rank + 700)
        THEN pick(chance(rank, 'country'), ['US', 'IN', 'DE', 'GB', 'CA', 'BR', 'FR', 'AU', 'JP'])
        END AS country,
    1 + floor(4000000 * noise(rank, 'reputation') / (rank / getvariable('scale') + 10) ** 1.4)
        AS reputation,
    floor(reputation * noise(rank, 'views') / 8) AS views,
    floor(reputation * noise(rank, 'up') / 15) AS up_votes,
    floor(up_votes * chance(rank, 'down') ** 3 / 5) AS down_votes,
    moment(joining_day(rank)) AS created_at
FROM generate_series(1, user_count()) AS t(rank) ORDER BY id;

-- Odd ranks are questions and even ranks are answers. Popular questions tend to be old, and busy
-- users answer more than they ask.
CREATE TABLE threads AS
WITH ranked AS (
    SELECT rank, rank % 2 = 1 AS is_question,
        CASE WHEN is_question THEN rank
            ELSE 2 * zipf(chance(rank, 'parent'), post_count() // 2, 500) - 1 END AS question,
        last_day() * chance(question, 'asked') ** (0.6 + 2000 / (question + 2000)) AS asked,
        CASE WHEN is_question THEN asked ELSE soon_after(asked, chance(rank, 'answered')) END AS day
    FROM generate_series(1, post_count()) AS t(rank)
)
SELECT *, row_number() OVER (ORDER BY day, rank) AS post_id,
    CASE WHEN chance(rank, 'deleted') > 0.02 THEN user_key(some_user(chance(rank, 'owner'), day,
        CASE WHEN is_question THEN 400 ELSE 10 END)) END AS owner_id
FROM ranked;

CREATE TABLE comments AS
WITH events AS (
    SELECT n, post_id, owner_id, rank, soon_after(day, chance(n, 'commented')) AS written
    FROM generate_series(1, scaled(175000)) AS t(n)
    JOIN threads ON rank = some_post(chance(n, 'comment on'), 500)
)
SELECT row_number() OVER (ORDER BY written, n) AS id, post_id,
    CASE WHEN chance(n, 'who') < 0.02 THEN NULL WHEN chance(n, 'who') < 0.25 THEN owner_id
        ELSE user_key(some_user(chance(n, 'commenter'), written, 10)) END AS user_id,
    floor(chance(n, 'liked') ** 6 * (2 + 20000 / (rank + 1000))) AS score,
    moment(written) AS created_at
FROM events ORDER BY id;

-- Only favourites and bounties say who voted, and only a vote's day is kept.
CREATE TABLE votes AS
WITH events AS (
    SELECT n, post_id, soon_after(day, sqrt(chance(n, 'voted'))) AS voted,
        CASE WHEN is_question AND chance(n, 'vote') < 0.015 THEN 'bounty'
            WHEN is_question AND chance(n, 'vote') < 0.25 THEN 'favorite'
            WHEN chance(n, 'vote') > 0.98 - 0.2 * rank / post_count() THEN 'down'
            ELSE 'up' END AS kind
    FROM generate_series(1, scaled(300000)) AS t(n)
    JOIN threads ON rank = some_post(chance(n, 'vote on'), 200)
)
SELECT row_number() OVER (ORDER BY voted, n) AS id, post_id,
    CASE WHEN kind IN ('favorite', 'bounty')
        THEN user_key(some_user(chance(n, 'voter'), voted, 30)) END AS user_id,
    kind, CASE kind WHEN 'bounty' THEN 50 * zipf(chance(n, 'bounty'), 10, 0.5) END AS bounty,
    moment(floor(voted)) AS created_at
FROM events ORDER BY id;

-- Every post was created once. Popular ones are then edited, mostly by the busiest users.
CREATE TABLE post_history AS
WITH events AS (
    SELECT -rank AS n, post_id, owner_id AS user_id, 'created' AS kind, day AS changed FROM threads
    UNION ALL BY NAME
    SELECT n, post_id, soon_after(day, chance(n, 'changed')) AS changed,
        pick(chance(n, 'change'), CASE WHEN is_question
            THEN ['edited', 'retagged', 'retitled', 'closed', 'reopened']
            ELSE ['edited', 'edited', 'edited', 'rolled back'] END) AS kind,
        CASE WHEN chance(n, 'by') < 0.07 THEN NULL
            WHEN chance(n, 'by') < 0.5 AND kind = 'edited' THEN owner_id
            ELSE user_key(some_user(chance(n, 'editor'), changed, 5)) END AS user_id
    FROM generate_series(1, scaled(210000)) AS t(n)
    JOIN threads ON rank = some_post(chance(n, 'change of'), 1000)
)
SELECT row_number() OVER (ORDER BY changed, n) AS id, *, moment(changed) AS created_at
FROM events ORDER BY id;

CREATE TABLE post_links AS
WITH events AS (
    SELECT n, source.post_id, target.post_id AS related_post_id,
        CASE WHEN chance(n, 'duplicate') < 0.05 + 50 / (target.rank + 200) THEN 'duplicate'
            ELSE 'related' END AS kind,
        soon_after(greatest(source.day, target.day), chance(n, 'linked')) AS linked
    FROM generate_series(1, scaled(11000)) AS t(n)
    JOIN threads source ON source.rank = some_post(chance(n, 'link from'), 1000)
    JOIN threads target ON target.rank = 2 * zipf(chance(n, 'link to'), post_count() // 2, 20) - 1
)
SELECT row_number() OVER (ORDER BY linked, n) AS id, *, moment(linked) AS created_at
FROM events ORDER BY id;

CREATE TABLE badges AS
WITH events AS (
    SELECT n, zipf(chance(n, 'holder'), user_count(), 60) AS rank,
        CASE WHEN chance(n, 'class') < 0.003 + 6 / (rank + 60) THEN 'gold'
            WHEN chance(n, 'class') < 0.08 + 80 / (rank + 200) THEN 'silver'
            ELSE 'bronze' END AS class,
        joining_day(rank) + (last_day() - joining_day(rank)) * chance(n, 'awarded') AS awarded
    FROM generate_series(1, scaled(80000)) AS t(n)
)
SELECT row_number() OVER (ORDER BY awarded, n) AS id, user_key(rank) AS user_id,
    pick(chance(n, 'badge'), CASE class WHEN 'gold' THEN ['Landmark', 'Sage', 'Steward']
        WHEN 'silver' THEN ['Regular', 'Mentor', 'Curator', 'Veteran']
        ELSE ['Newcomer', 'Helper', 'Proofreader', 'Voter', 'Critic', 'Explorer'] END) AS name,
    class, moment(awarded) AS awarded_at
FROM events ORDER BY id;

-- The counters agree with the other tables, so a filter on one selects the heavy hitters.
CREATE TABLE posts AS
SELECT p.post_id AS id, CASE WHEN p.is_question THEN 'question' ELSE 'answer' END AS kind,
    CASE WHEN NOT p.is_question THEN q.post_id END AS parent_id, p.owner_id,
    (SELECT arg_max(user_id, h.id) FROM post_history h
        WHERE h.post_id = p.post_id AND h.kind = 'edited') AS editor_id,
    CASE WHEN p.is_question THEN zipf(chance(p.rank, 'tag'), 1000, 2) END AS tag_id,
    (SELECT count(*) FILTER (v.kind = 'up') - count(*) FILTER (v.kind = 'down') FROM votes v
        WHERE v.post_id = p.post_id) AS score,
    CASE WHEN p.is_question THEN floor(6000000 * noise(p.rank, 'seen') / (p.rank + 200))
        END AS view_count,
    CASE WHEN p.is_question THEN (SELECT count(*) - 1 FROM threads a WHERE a.question = p.rank)
        END AS answer_count,
    (SELECT count(*) FROM comments c WHERE c.post_id = p.post_id) AS comment_count,
    moment(p.day) AS created_at
FROM threads p JOIN threads q ON q.rank = p.question ORDER BY id;

CREATE TABLE tags AS
SELECT n AS id, 'tag-' || n AS name,
    pick(chance(n, 'area'), ['languages', 'databases', 'web', 'systems', 'theory']) AS area,
    (SELECT count(*) FROM posts WHERE tag_id = n) AS post_count
FROM generate_series(1, 1000) AS t(n) ORDER BY id;
