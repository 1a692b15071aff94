// Package lostwrites tests the manual's page on lost writes: every package with its
// default Config, on every deployment, through every way in which Redis forgets.
package lostwrites
