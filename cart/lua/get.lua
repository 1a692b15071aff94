-- Reads a cart and renews its TTL.
--
-- Replies  the cart, or '' if there is none

return unchanged()
