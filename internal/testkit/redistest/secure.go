package redistest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/rueidis"
)

// secrets is nil unless the real servers are to use a password and TLS.
var secrets = newSecrets(os.Getenv(secureVariable) == "1")

type serverSecrets struct {
	password string
	pem      []byte // a certificate for host that signs itself, then its key
	roots    *x509.CertPool
}

func newSecrets(wanted bool) *serverSecrets {
	if !wanted {
		return nil
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.ParseIP(host)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "redistest"
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	s := &serverSecrets{password: rand.Text(), roots: x509.NewCertPool()}
	s.roots.AddCert(must(x509.ParseCertificate(certificate)))
	s.pem = append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic("redistest: make a certificate: " + err.Error())
	}
	return v
}

// portArgs returns the settings that open the node's port, and writes the file that they name.
func (n *node) portArgs() ([]string, error) {
	if secrets == nil {
		return []string{"--port", n.port}, nil
	}
	file := filepath.Join(n.dir, "tls.pem")
	return []string{
		"--port", "0", "--tls-port", n.port, "--tls-replication", "yes", "--tls-cluster", "yes", "--tls-auth-clients", "no",
		"--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file,
		"--requirepass", secrets.password, "--masterauth", secrets.password,
	}, os.WriteFile(file, secrets.pem, 0o600)
}

func optionFor(addrs ...string) rueidis.ClientOption {
	option := rueidis.ClientOption{InitAddress: addrs}
	if secrets != nil {
		option.Password, option.TLSConfig = secrets.password, &tls.Config{RootCAs: secrets.roots}
	}
	return option
}

// Dial is what rueidis does without a DialCtxFn, for tests that have one.
func Dial(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
}
