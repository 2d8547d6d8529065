-- Keeps who holds a pool's shares, and how many there are.
DECLARE
  nobody CONSTANT text := '0x0000000000000000000000000000000000000000';
  amount CONSTANT numeric := units(event.value, 18);
BEGIN
  IF event.sender = nobody THEN
    UPDATE pools SET shares = shares + amount WHERE address = event.address;
  ELSE
    UPDATE holdings SET shares = shares - amount WHERE owner = event.sender AND pool = event.address;
  END IF;

  -- Only the pool itself burns shares. Those that others send to the zero address stay there, as the first thousand do.
  IF event.sender = event.address AND event.recipient = nobody THEN
    UPDATE pools SET shares = shares - amount WHERE address = event.address;
  ELSE
    INSERT INTO holdings AS h VALUES (event.recipient, event.address, amount)
    ON CONFLICT (owner, pool) DO UPDATE SET shares = h.shares + amount;
  END IF;

  DELETE FROM holdings WHERE owner IN (event.sender, event.recipient) AND pool = event.address AND shares = 0;
END;
