"""How everything that mboe keeps is written, checked and opened."""
