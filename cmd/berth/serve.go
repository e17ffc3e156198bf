package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/node"
	"github.com/berth-gateway/berth/internal/telemetry"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a model repository",
		Long: `Serve a model repository over Triton's protocol, loading and evicting models as
requests come. Unless the config names servers, one Triton is started for each device.

SIGHUP reloads the models' settings, the aliases and the keys. SIGTERM or Ctrl-C lets
requests finish and then stops; a second one stops at once.`,
		Example: `  berth serve --models ./models
  berth serve --models ./models --cpu-devices 2 --cpu-memory 4GiB
  berth serve --config berth.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			defer signal.Stop(hangups)

			load := func() (config.Config, error) { return config.Load(cmd.Flags()) }
			cfg, err := load()
			if err != nil {
				return err
			}
			log, err := telemetry.NewLogger(cfg.Log, os.Stderr)
			if err != nil {
				return err
			}
			return node.Run(cmd.Context(), node.Options{Config: cfg, Logger: log, Version: buildVersion(), Load: load, Reload: hangups})
		},
	}
	config.Flags(cmd.Flags())
	return cmd
}
