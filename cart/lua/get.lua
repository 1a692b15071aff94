-- Reads a cart and renews its deadline or TTL.
--
-- Replies  the cart, or '' if there is none

return unchanged()
