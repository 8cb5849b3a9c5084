CREATE TABLE users (
    id INTEGER PRIMARY KEY, name VARCHAR, country VARCHAR, reputation INTEGER, views INTEGER,
    up_votes INTEGER, down_votes INTEGER, created_at TIMESTAMP
);
CREATE TABLE tags (id INTEGER PRIMARY KEY, name VARCHAR, area VARCHAR, post_count INTEGER);
CREATE TABLE posts (
    id INTEGER PRIMARY KEY, kind VARCHAR, parent_id INTEGER, owner_id INTEGER, editor_id INTEGER,
    tag_id INTEGER, score INTEGER, view_count INTEGER, answer_count INTEGER, comment_count INTEGER,
    created_at TIMESTAMP
);
CREATE TABLE comments (
    id INTEGER PRIMARY KEY, post_id INTEGER, user_id INTEGER, score INTEGER, created_at TIMESTAMP
);
CREATE TABLE votes (
    id INTEGER PRIMARY KEY, post_id INTEGER, user_id INTEGER, kind VARCHAR, bounty INTEGER,
    created_at TIMESTAMP
);
CREATE TABLE badges (
    id INTEGER PRIMARY KEY, user_id INTEGER, name VARCHAR, class VARCHAR, awarded_at TIMESTAMP
);
CREATE TABLE post_history (
    id INTEGER PRIMARY KEY, post_id INTEGER, user_id INTEGER, kind VARCHAR, created_at TIMESTAMP
);
CREATE TABLE post_links (
    id INTEGER PRIMARY KEY, post_id INTEGER, related_post_id INTEGER, kind VARCHAR,
    created_at TIMESTAMP
);
