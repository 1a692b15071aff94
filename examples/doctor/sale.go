package main

import (
	"fmt"
	"strings"

	"github.com/shopcache/shopcache/cache/audit"
)

// exitStatus counts a risk to a sale only with -sale, so that a daily run on a plain cache stays quiet.
func exitStatus(report audit.Report, incomplete, forSale bool) int {
	switch {
	case incomplete:
		return exitIncomplete
	case report.Serious(), forSale && report.Sale.Answer == audit.Unsafe:
		return exitSerious
	case forSale && report.Sale.Answer == audit.Unknown:
		return exitIncomplete
	}
	return exitOK
}

// SaleVerdict is the answer in a sentence.
func (v view) SaleVerdict() string {
	switch v.Sale.Answer {
	case audit.Safe:
		return "This deployment is safe for a sale."
	case audit.Unsafe:
		return "This deployment is NOT safe for a sale."
	}
	return "The doctor cannot tell whether this deployment is safe for a sale."
}

// SaleNotes say what the verdict leaves open.
func (v view) SaleNotes() (notes []string) {
	if unchecked := v.Sale.Unchecked; unchecked != nil {
		notes = append(notes, fmt.Sprintf(`It could not check: %s. The reasons are under "Not checked".`, strings.Join(unchecked, "; ")))
	}
	if v.opts.audit.AppUser == "" {
		notes = append(notes, "The application's ACL was not looked at. Add -app-user NAME.")
	}
	if v.opts.database == nil {
		notes = append(notes, "The tables of the ledger and the outbox were not looked at. Add -postgres or -mysql.")
	}
	if v.opts.audit.CachesOnly {
		notes = append(notes, "With -caches-only, the verdict does not hold for stock, locks or carts that come here later.")
	}
	return notes
}

// ExitLine explains the status, which without -sale can be 0 beside a bad verdict.
func (v view) ExitLine() string {
	if forSale := exitStatus(v.Report, v.Incomplete, true); v.ExitStatus == exitOK && forSale != exitOK {
		return fmt.Sprintf("Exit status 0, since nothing is serious today. With -sale it would be %d.", forSale)
	}
	return fmt.Sprintf("Exit status %d.", v.ExitStatus)
}
