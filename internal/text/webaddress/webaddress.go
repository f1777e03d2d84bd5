// Package webaddress says which URLs credentials may travel to. It does no I/O.
package webaddress

import (
	"errors"
	"net/netip"
	"net/url"
)

// IsLoopback reports whether a URL names this machine.
func IsLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || ip.IsLoopback()
}

// CheckSecure refuses a URL unless it is https, or http on loopback.
func CheckSecure(address string) error {
	u, err := url.Parse(address)
	if err == nil && u.Host != "" && (u.Scheme == "https" || (u.Scheme == "http" && IsLoopback(address))) {
		return nil
	}
	return errors.New("must begin with https://, unless it is on loopback")
}
