-- The tables of the first release, as it left them after two paid orders.
CREATE TABLE IF NOT EXISTS shopcache_demo_events (
	sale     VARBINARY(128) NOT NULL,
	id       VARBINARY(64)  NOT NULL,
	position BIGINT         NOT NULL,
	record   MEDIUMBLOB     NOT NULL,
	PRIMARY KEY (sale, id),
	UNIQUE (sale, position, id)
);
INSERT INTO shopcache_demo_events VALUES
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-2-1798683491277414', 1798683491277414, 'v1 WZIABWDLRBIKFIZWg 4 1 2 1798683491277414 1798683491277 502 created 10000 1798683491277414 1 open 0 0 0 0 0 10000:0:0:0:0'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-1-1798683491278363', 1798683491278363, 'v1 WZIABWDLRBIKFIZWg 4 1 1 1798683491278363 1798683491278 500 created 500 1798683491278363 1 open 1 0 0 0 0 500:1:0:0:0'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-1-1798683491278751', 1798683491278751, 'v1 WZIABWDLRBIKFIZWg 4 1 1 1798683491278751 1798683491278 501 created 40 1798683491278751 1 open 0 0 0 0 0 40:0:0:0:0'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-0-1798683491277913', 1798683491277913, 'v1 WZIABWDLRBIKFIZWg 4 1 0 1798683491277913 1798683491277 503 created 10000 1798683491277913 1 open 0 0 0 0 0 10000:0:0:0:0'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-2-1798683491555824', 1798683491555824, 'v1 WZIABWDLRBIKFIZWg 4 1 2 1798683491555824 1798683491555 ann:1 held L = - H 1798683491555824 1798683611555 0 L 500:1 -'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-2-1798683491593566', 1798683491593566, 'v1 WZIABWDLRBIKFIZWg 4 1 2 1798683491593566 1798683491593 ann:1 confirmed L = - S 1798683491555824 1798683611555 1798769891593 L 500:1 -'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-3-1798683491709612', 1798683491709612, 'v1 WZIABWDLRBIKFIZWg 4 1 3 1798683491709612 1798683491709 bob:cart-1 held + = - H 1798683491709612 1798683611709 0 + 501:39 -'),
	('shopcache-demo', 'WZIABWDLRBIKFIZWg-3-1798683491717612', 1798683491717612, 'v1 WZIABWDLRBIKFIZWg 4 1 3 1798683491717612 1798683491717 bob:cart-1 confirmed + = - S 1798683491709612 1798683611709 1798769891717 + 501:39 -');
CREATE TABLE IF NOT EXISTS shopcache_demo_ledger (
	sale      VARBINARY(128) NOT NULL,
	shard     INT            NOT NULL,
	sku       VARBINARY(256) NOT NULL,
	position  BIGINT         NOT NULL,
	available BIGINT         NOT NULL,
	held      BIGINT         NOT NULL,
	sold      BIGINT         NOT NULL,
	PRIMARY KEY (sale, shard, sku, position)
);
INSERT INTO shopcache_demo_ledger VALUES
	('shopcache-demo', 2, '502', 1798683491277414, 10000, 0, 0),
	('shopcache-demo', 1, '500', 1798683491278363, 500, 0, 0),
	('shopcache-demo', 1, '501', 1798683491278751, 40, 0, 0),
	('shopcache-demo', 0, '503', 1798683491277913, 10000, 0, 0),
	('shopcache-demo', 2, '500', 1798683491555824, -1, 1, 0),
	('shopcache-demo', 2, '500', 1798683491593566, 0, -1, 1),
	('shopcache-demo', 3, '501', 1798683491709612, -39, 39, 0),
	('shopcache-demo', 3, '501', 1798683491717612, 0, -39, 39);
CREATE TABLE IF NOT EXISTS shopcache_demo_orders (
	sale     VARBINARY(128) NOT NULL,
	buyer    VARBINARY(256) NOT NULL,
	order_id VARBINARY(256) NOT NULL,
	sku      VARBINARY(256) NOT NULL,
	units    BIGINT         NOT NULL,
	state    VARCHAR(16)    NOT NULL,
	position BIGINT         NOT NULL,
	PRIMARY KEY (sale, buyer, order_id, sku)
);
INSERT INTO shopcache_demo_orders VALUES
	('shopcache-demo', 'ann', '1', '500', 1, 'sold', 1798683491593566),
	('shopcache-demo', 'bob', 'cart-1', '501', 39, 'sold', 1798683491717612);
CREATE TABLE IF NOT EXISTS shopcache_demo_checkouts (
	shop     VARBINARY(128) NOT NULL,
	buyer    VARBINARY(256) NOT NULL,
	id       VARBINARY(128) NOT NULL,
	number   BIGINT         NOT NULL,
	items    MEDIUMBLOB     NOT NULL,
	finished BOOLEAN        NOT NULL DEFAULT FALSE,
	PRIMARY KEY (shop, buyer, number),
	UNIQUE (shop, buyer, id, number)
);
INSERT INTO shopcache_demo_checkouts VALUES
	('shopcache-demo', 'bob', '1', 1, '[{"product":501,"quantity":39,"selected":true,"price_cents":360}]', 1);
