package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/adminclient"
	"github.com/berth-gateway/berth/internal/node"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/telemetry"
	"github.com/berth-gateway/berth/internal/textfile"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --join URL",
		Short: "Lend this host's GPUs to a gateway",
		Long: `Run a Triton for each of this host's devices, under the control of the gateway at URL.
Only gateways can reach those Tritons. The host needs the same model repository as the others.

SIGTERM or Ctrl-C moves its models to other hosts and then stops; a second one stops at once.`,
		Example: `  berth agent --join https://berth.example.com:8000 --key-file agent.key --models /models
  berth agent --join 127.0.0.1:8000 --name second --cpu-devices 1 --cpu-memory 4GiB`,
		Args: cobra.NoArgs,
		RunE: runAgent,
	}
	flags := cmd.Flags()
	flags.StringSlice("join", nil, "a gateway's `URL`; may repeat (default $BERTH_JOIN)")
	flags.String("key-file", "", "read the key from `FILE`")
	flags.String("name", "", "this host's `NAME` in the cluster (default $BERTH_NAME, or its host name)")
	flags.String("listen", "", "listen for gateways on `ADDR` (default a free port, on the interface that reaches the gateway)")
	flags.String("advertise", "", "tell gateways to call `HOST` or HOST:PORT (default that interface)")
	gatewayFlags(cmd)
	config.Flags(flags)
	flags.Lookup("state").Usage = "keep Triton's logs in `DIR`"
	for _, name := range []string{"url", "json", "http", "grpc"} {
		flags.Lookup(name).Hidden = true // a gateway's
	}
	return cmd
}

func runAgent(cmd *cobra.Command, _ []string) (err error) {
	name, _ := cmd.Flags().GetString("name")
	o := node.AgentOptions{Name: cmp.Or(name, os.Getenv("BERTH_NAME"), node.HostName())}
	if repository.CheckName(o.Name) != nil {
		return usageErrorf("--name %q will not do; use letters, digits, dots and dashes", o.Name)
	}
	if o.Gateways, err = gatewaysToJoin(cmd); err != nil {
		return err
	}
	if o.Config, err = config.Load(cmd.Flags()); err != nil {
		return err
	}
	if o.Logger, err = telemetry.NewLogger(o.Config.Log, os.Stderr); err != nil {
		return err
	}
	return node.RunAgent(cmd.Context(), o)
}

func gatewaysToJoin(cmd *cobra.Command) (gateways []adminclient.Gateway, err error) {
	flags := cmd.Flags()
	urls, _ := flags.GetStringSlice("join")
	if len(urls) == 0 {
		urls = strings.FieldsFunc(os.Getenv("BERTH_JOIN"), func(r rune) bool { return r == ',' || r == ' ' })
	}
	if len(urls) == 0 {
		return nil, usageErrorf("agent needs --join, with a gateway's URL")
	}
	if file, _ := flags.GetString("key-file"); file != "" {
		key, err := textfile.Read(file)
		if err != nil {
			return nil, usageErrorf("--key-file: %w", err)
		}
		_ = flags.Set("key", string(key)) // a string flag takes anything
	}
	for _, url := range urls {
		if u, err := adminclient.ParseURL(url); err != nil {
			return nil, usageErrorf("--join: %w", err)
		} else if strings.HasPrefix(u.Scheme, "grpc") {
			return nil, usageErrorf("--join takes a gateway's HTTP port")
		}
		_ = flags.Set("url", url)
		g, err := gatewayOf(cmd)
		if err != nil {
			return nil, err
		}
		gateways = append(gateways, g)
	}
	return gateways, nil
}
