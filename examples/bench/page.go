package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

const pageBytes = 100_000

// lexicon has as many words as everyday prose draws on. The few words of the
// catalog would compress far better than a real page.
var lexicon = sync.OnceValue(func() []string {
	const letters = "eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvk"
	random := rand.New(rand.NewPCG(3, 4))
	words := make([]string, 8_000)
	for rank := range words {
		word := make([]byte, 2+random.IntN(3+min(rank/30, 6))) // common words are short
		for i := range word {
			word[i] = letters[random.IntN(len(letters))]
		}
		words[rank] = string(word)
	}
	return words
})

// renderPage returns a product's page: a description, related products and reviews.
func renderPage(id int) string {
	random := rand.New(rand.NewPCG(5, uint64(id)))
	ranks := rand.NewZipf(random, 1.05, 2.7, uint64(len(lexicon())-1))
	prose := func(count int) string {
		words := make([]string, count)
		for i := range words {
			words[i] = lexicon()[ranks.Uint64()]
		}
		return strings.Join(words, " ")
	}

	var page strings.Builder
	fmt.Fprintf(&page, `<!doctype html><html lang="en"><head><meta charset="utf-8"><title>%s</title></head>
<body><main class="product" data-product="%d"><section class="product__description"><p>%s.</p></section>
`, prose(6), id, prose(900))
	for range 60 {
		fmt.Fprintf(&page, `<li class="card card--related" data-sku="SKU-%08d"><a class="card__link" href="/products/%s">
<img class="card__image" loading="lazy" width="320" height="320" src="https://img.example.com/%016x%016x.jpg" alt="%s">
<span class="card__name">%s</span><span class="price" data-cents="%d"></span></a></li>
`, random.IntN(1e8), strings.ReplaceAll(prose(4), " ", "-"), random.Uint64(), random.Uint64(), prose(6), prose(4), random.IntN(1e4))
	}
	for page.Len() < pageBytes {
		fmt.Fprintf(&page, `<article class="review" id="review-%016x"><header class="review__head"><span class="stars stars--%d"></span>
<h3 class="review__title">%s</h3><time datetime="2025-%02d-%02d"></time></header><p class="review__text">%s.</p>
<button class="button button--quiet" data-action="helpful">Helpful (%d)</button></article>
`, random.Uint64(), 1+random.IntN(5), prose(5), 1+random.IntN(12), 1+random.IntN(28), prose(20+random.IntN(100)), random.IntN(200))
	}
	return page.String() + "</main></body></html>\n"
}
