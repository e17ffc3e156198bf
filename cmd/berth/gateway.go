package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/adminclient"
	"github.com/berth-gateway/berth/internal/certs"
	"github.com/berth-gateway/berth/internal/console"
)

// gatewayFlags adds the flags of a command that talks to a running Berth.
func gatewayFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("url", "", "the gateway's `URL` (default $BERTH_URL, or http://"+config.Default().Listen.HTTP+")")
	flags.String("key", "", "send this bearer `KEY` (default $BERTH_KEY)")
	flags.String("tls-ca", "", "trust the certificate authority in `FILE` (default $BERTH_TLS_CA)")
	flags.String("tls-cert", "", "show the client certificate in `FILE` (default $BERTH_TLS_CERT)")
	flags.String("tls-key", "", "the client certificate's key `FILE` (default $BERTH_TLS_KEY)")
	jsonFlag(cmd)
}

func gatewayOf(cmd *cobra.Command) (g adminclient.Gateway, err error) {
	setting := func(name string) string {
		value, _ := cmd.Flags().GetString(name) // gatewayFlags added it
		return strings.TrimSpace(cmp.Or(value, os.Getenv("BERTH_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))))
	}
	if g.URL, err = adminclient.ParseURL(cmp.Or(setting("url"), config.Default().Listen.HTTP)); err != nil {
		return g, usageErrorf("--url: %w", err)
	}
	if g.Key = setting("key"); g.Key != console.Printable(g.Key) {
		return g, usageErrorf("--key must be one line of text")
	}
	ca, cert, key := setting("tls-ca"), setting("tls-cert"), setting("tls-key")
	switch {
	case ca+cert+key == "":
		return g, nil
	case (cert == "") != (key == ""):
		return g, usageErrorf("a client certificate needs both --tls-cert and --tls-key")
	case !strings.HasSuffix(g.URL.Scheme, "s"):
		return g, usageErrorf("the --tls flags need a --url that begins with https://")
	}
	g.TLS, err = certs.Client(ca, cert, key, g.URL.Hostname())
	return g, err
}

func adminOf(cmd *cobra.Command) (*adminclient.Client, error) {
	g, err := gatewayOf(cmd)
	if err == nil && g.IsGRPC() {
		err = usageErrorf("only infer speaks gRPC; point --url at Berth's HTTP port")
	}
	if err != nil {
		return nil, err
	}
	return adminclient.New(g), nil
}

// withAdmin makes a RunE of a function that needs the admin API.
func withAdmin(run func(cmd *cobra.Command, admin *adminclient.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		admin, err := adminOf(cmd)
		if err != nil {
			return err
		}
		return run(cmd, admin, args)
	}
}

// progress shows status on standard error until stop is called, unless JSON was asked for.
func progress(cmd *cobra.Command, status func(context.Context) string) (stop func()) {
	if wantsJSON(cmd) {
		return func() {}
	}
	return console.New(cmd.ErrOrStderr()).Progress(cmd.Context(), status)
}
