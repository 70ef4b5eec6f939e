from imagechat_jax.cli.main import main

main()
