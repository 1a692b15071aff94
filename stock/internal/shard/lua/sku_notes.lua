-- Applies the notes that the orders behind it have brought.
--
-- ARGV[3]  and on: the notes
-- Answers  'done'
--
-- A rerun adds nothing.

if sku.present then
  sku.apply_notes(3)
end
return sku.answer('done')
