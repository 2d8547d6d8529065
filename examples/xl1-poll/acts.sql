DECLARE
  sender CONSTANT text := event."from";
  is_closed boolean;
BEGIN
  SELECT closed INTO is_closed FROM polls WHERE poll = event.poll;
  IF NOT FOUND AND event.action <> 'open' THEN RAISE 'no such poll'; END IF;

  CASE event.action
  WHEN 'open' THEN
    IF FOUND THEN RAISE 'the poll exists'; END IF;
    INSERT INTO polls VALUES (event.poll, sender);

  WHEN 'commit' THEN
    -- A voter may think again until the poll closes.
    IF is_closed THEN RAISE 'the poll is closed'; END IF;
    INSERT INTO ballots VALUES (event.poll, sender, event.commitment)
    ON CONFLICT (poll, voter) DO UPDATE SET commitment = event.commitment;

  WHEN 'close' THEN
    UPDATE polls SET closed = true WHERE poll = event.poll AND chair = sender;
    IF NOT FOUND THEN RAISE 'not the chair'; END IF;

  WHEN 'reveal' THEN
    IF NOT is_closed THEN RAISE 'the poll is still open'; END IF;
    -- The hash covers the voter, so a copy of another's commitment cannot be revealed.
    UPDATE ballots SET choice = event.choice
    WHERE poll = event.poll AND voter = sender
      AND commitment = encode(sha256(convert_to(poll || ':' || voter || ':' || event.choice || ':' || event.salt, 'UTF8')), 'hex');
    IF NOT FOUND THEN RAISE 'no such commitment'; END IF;
  END CASE;
END;
